// What happens when the library loads. Allocation already works before this.
#include <stdlib.h>

#include "entry/exports.h"
#include "entry/usage_file.h"
#include "os/report.h"
#include "quarantine/quarantine.h"
#include "runtimes/runtime.h"
#include "service/keeper.h"
#include "service/service.h"
#include "service/settings.h"
#include "service/thread_state.h"
#include "spill/restrictions.h"

// A program may have a loader but no libc, and must still start. It then never calls us.
asm(".weak __errno_location, abort, dl_iterate_phdr, getauxval, getenv\n"
    ".weak memcmp, memmove, memset, strlen");
// Our imports have no versions, so glibc would give us its oldest memcpy, which uses only SSE2.
asm(".set memcpy, memmove");

namespace oakum::entry {

Published<bool> standing_aside;
Published<bool> serving;

namespace {

// Comparing addresses is not enough: a wrapper, or an executable's stub, may well lead to us.
bool malloc_is_ours() {
  auto* bound_malloc = as_bound_at_run_time(malloc);
  if (os::is_our_code(reinterpret_cast<uintptr_t>(bound_malloc))) return true;
  void* object = bound_malloc(1);
  const bool ours = heap::page_map::span_of(address_of(object)) != nullptr;
  as_bound_at_run_time(free)(object);
  return ours;
}

// Preloading replaces a linked allocator cleanly, unless the program hands it our objects through
// an interface of its own.
bool uses_another_allocators_interface() {
  return !os::next_definer_also_defines("malloc", "fork") &&
         os::any_module_imports(
             "dallocx sdallocx rallocx xallocx sallocx tc_free tc_realloc tc_malloc_size mi_free "
             "mi_realloc mi_usable_size scalable_free __asan_init __tsan_init __msan_init");
}

void leave_marker(const char* name) {
  if (settings.stats_directory.empty()) return;
  // By the calls that the loader has just made, since an inherited filter may kill at others.
  const long file = os::call(SYS_openat, AT_FDCWD, stats_path(name).c_str(),
                             O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (!os::failed(file)) os::call(SYS_close, file);
}

__attribute__((constructor)) void start_up() {
  if (as_bound_at_run_time(getenv) == nullptr) return;
  load_settings();
  os::remember_first_modules();
  if (!malloc_is_ours() || uses_another_allocators_interface()) {
    standing_aside.set(true);
    this_thread = &no_thread_state;
    leave_marker(abi::kStoodAsideMarkerName);
    os::warn("this program has an allocator of its own, so oakum stands aside");
    return;
  }
  serving.set(true);
  os::find_vdso_clock();
  watch_thread_exits();
  register_fork_handlers();
  if (settings.quarantine) quarantine::enable();  // first, so that every keeper finds it on
  service::enable();
  runtimes::attach();
  leave_marker(abi::kLoadedMarkerName);
  begin_usage_file();
}

}  // namespace
}  // namespace oakum::entry

// glibc's start-up code in each module calls this profiler's hook before the module's constructors.
// dlopen cannot be wrapped instead, since it searches by its caller's address.
OAKUM_INTERPOSE(void, __gmon_start__) {
  using namespace oakum;  // NOLINT(google-build-using-namespace)
  if (!restrictions::is_vetting() || !service::may_be_used()) return;
  const os::Guard guard(service::lock);
  service::run_on_keeper([](void*) { keeper::reload_modules(); });
}
