// Loading, forking, unloading and exiting.
#include <pthread.h>
#include <stdlib.h>

#include "exact/allocation.h"
#include "exact/chunk_table.h"
#include "exact/clock.h"
#include "exact/imports.h"
#include "exact/own_files.h"
#include "exact/service.h"
#include "exact/wrap.h"
#include "os/report.h"

// The linker marks where the section starts and stops.
extern "C" __attribute__((visibility("hidden"))) oakum::exact::Original __start_oakum_originals[],
    __stop_oakum_originals[];

namespace oakum::exact {
namespace {

bool attempted;
bool recording;

// A handler that forks while its thread is inside one of our locks cannot take them. Its child is
// then left unrecorded, by never coming out.
OAKUM_THREAD_LOCAL bool holds_all_locks;

void before_fork() {
  holds_all_locks = os::locks_entered++ == 0;
  if (!holds_all_locks) return;
  code_map::lock.lock();
  site_table::lock.lock();
  chunk_table::lock_all();
}

void release_all_locks() {
  chunk_table::unlock_all();
  site_table::lock.unlock();
  code_map::lock.unlock();
}

void after_fork_in_parent() {
  if (holds_all_locks) release_all_locks();
  --os::locks_entered;
}

void after_fork_in_child() {
  release_all_locks();
  if (!holds_all_locks) return;
  --os::locks_entered;
  service::restart_in_child();
}

// liboakum.so comes first if it is preloaded, but passes everything on once it has seen us.
bool malloc_reaches_us() {
  Dl_info found{};
  auto* bound = reinterpret_cast<void*>(entry::as_bound_at_run_time(malloc));
  if (dladdr(bound, &found) != 0 && is_own_file(found.dli_fname)) return true;
  // An executable's stub, or a wrapper, may well lead to us.
  entry::as_bound_at_run_time(free)(entry::as_bound_at_run_time(malloc)(1));
  return was_asked_to_allocate();
}

// Also called by the first module with hooks, if the loader starts that before us.
__attribute__((constructor)) void start_recording() {
  if (attempted) return;
  attempted = true;
  const int saved_errno = errno;
  const bool reached = malloc_reaches_us();
  for (Original* each = __start_oakum_originals; each != __stop_oakum_originals; ++each)
    each->get();
  clock::start();
  if (!reached) {
    os::warn(
        "another malloc comes before liboakum-exact.so, so there will be no usage profile; link "
        "the "
        "program itself with `oakum cflags`, and without an allocator of its own");
  } else if (service::start()) {
    recording = chunk_table::start();
    if (!recording) os::warn("the usage profile will be empty: it needs 17 GiB of address space");
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    at_quick_exit(service::finish);
  }
  errno = saved_errno;
}

// Runs after the destructors of every module that was linked with us.
__attribute__((destructor)) void finish_recording() { service::finish(); }

}  // namespace

// Every file with hooks calls this from a constructor.
extern "C" OAKUM_EXPORT void __tsan_init() {
  start_recording();
  if (recording && imports::watch_new_modules()) code_map::refresh();
}

OAKUM_WRAP(int, dlclose, void* library) {
  const int result = OAKUM_ORIGINAL(dlclose)(library);
  if (recording) code_map::retire_unloaded();
  return result;
}

OAKUM_NOTE_BEFORE(void, _exit, (int status), (status), service::finish())
OAKUM_NOTE_BEFORE(void, _Exit, (int status), (status), service::finish())

}  // namespace oakum::exact
