// Some lookups find libc before us: those of a library opened with RTLD_DEEPBIND, and dlsym on a
// library's handle, as in Python's ctypes. libc's free would crash on our objects, so before the
// first dlopen, libc's own symbol table is made to name our functions.
#include <stdlib.h>

#include "entry/exports.h"
#include "heap/page_map.h"

namespace oakum::entry {
namespace {

std::atomic<bool> is_redirected;  // release and acquire order it after the symbols' values

// Those that take objects come first, so that a racing lookup never pairs our malloc with its free.
constexpr char kFamily[] =
    "free free_sized free_aligned_sized realloc malloc_usable_size malloc calloc memalign "
    "aligned_alloc posix_memalign valloc pvalloc";

OAKUM_NOINLINE void redirect_libc() {
  if (is_redirected.load(kAcquire)) return;
  // Another library's constructor may get here before ours has run.
  if (!serving.get() &&
      !os::is_our_code(reinterpret_cast<uintptr_t>(as_bound_at_run_time(malloc)))) {
    return;
  }
  // An allocator between us and libc may look libc's up, and would then call us back for ever.
  if (os::next_definer_also_defines("malloc", "fork")) {
    // While libc's names still lead there.
    next_aligned_alloc.get();
    next_realloc.get();
    next_free.get();
    next_usable_size.get();
    const os::Redirection redirection("malloc");
    const os::Guard guard(heap::page_map::lock);  // any that a fork waits for will do
    redirection.apply(kFamily);
  }
  is_redirected.store(true, kRelease);
}

}  // namespace

// These end in tail calls, because the loader searches the paths of the module that called it.
OAKUM_FORWARD(void*, dlopen, const char* path, int flags) {
  redirect_libc();
  return next_dlopen.get() != nullptr ? next_dlopen.get()(path, flags) : nullptr;
}

OAKUM_FORWARD(void*, dlmopen, long scope, const char* path, int flags) {
  redirect_libc();
  return next_dlmopen.get() != nullptr ? next_dlmopen.get()(scope, path, flags) : nullptr;
}

}  // namespace oakum::entry
