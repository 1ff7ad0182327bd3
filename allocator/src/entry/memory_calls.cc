// Calls that a program may make on its own heap objects, and that would act differently on a shared
// file mapping than on the anonymous memory that it expects.
#include "entry/exports.h"
#include "heap/arena.h"
#include "os/memory.h"
#include "runtime/privatize.h"
#include "runtime/service.h"

namespace oakum::entry {
namespace {

namespace service = runtime::service;

constinit Next<int(void*, size_t, int)> next_madvise("madvise");
constinit Next<int(void*, size_t, int)> next_mprotect("mprotect");
constinit Next<int(const void*, size_t)> next_mlock("mlock");
constinit Next<int(int)> next_mlockall("mlockall");

// False if the range is not in the watched heap.
bool make_private(const void* start, size_t bytes) {
  struct Range {
    uintptr_t start;
    size_t bytes;
  } range{address_of(start), bytes};
  if (bytes == 0 || heap::arena::lane_containing(range.start, bytes) == nullptr) return false;
  if (os::locks_entered != 0 || !service::is_own_process()) return false;
  const os::Guard guard(service::lock);
  if (!service::running()) return true;  // then all of it was inherited, and is private
  const auto task = [](void* wanted) {
    runtime::privatize_range(static_cast<Range*>(wanted)->start,
                             static_cast<Range*>(wanted)->bytes);
  };
  service::post(task, &range);
  service::wait_for_task();
  return true;
}

int advise(void* start, size_t bytes, int advice) {
  const bool only_a_hint = advice <= MADV_WILLNEED || advice == MADV_HUGEPAGE ||
                           advice == MADV_NOHUGEPAGE || address_of(start) % os::page_bytes() != 0;
  if (only_a_hint || !make_private(start, bytes)) return next_madvise.get()(start, bytes, advice);
  // On a file mapping, the first would bring the old bytes back and the second would fail.
  if ((advice == MADV_DONTNEED || advice == MADV_FREE) &&
      os::replace_with_anonymous(address_of(start), bytes, PROT_READ | PROT_WRITE)) {
    return 0;
  }
  return next_madvise.get()(start, bytes, advice);
}

}  // namespace

void resolve_memory_calls() {
  next_madvise.get();
  next_mprotect.get();
  next_mlock.get();
  next_mlockall.get();
}

}  // namespace oakum::entry

using namespace oakum::entry;  // NOLINT(google-build-using-namespace)

OAKUM_INTERPOSE(int, madvise, void* start, size_t bytes, int advice) {
  return advise(start, bytes, advice);
}

OAKUM_INTERPOSE(int, mprotect, void* start, size_t bytes, int protection) {
  make_private(start, bytes);
  return next_mprotect.get()(start, bytes, protection);
}

// Locking a private page copies it, so what the program then writes there never reaches the disk.
OAKUM_INTERPOSE(int, mlock, const void* start, size_t bytes) {
  make_private(start, bytes);
  return next_mlock.get()(start, bytes);
}

OAKUM_INTERPOSE(int, mlockall, int flags) {
  const int result = next_mlockall.get()(flags);
  if (result == 0) {
    service::memory_is_locked.set(true);
    service::switches.get()->routing.set(false);
  }
  return result;
}
