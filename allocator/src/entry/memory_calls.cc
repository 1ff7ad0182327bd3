// Calls that a program may make on its own heap objects, and that would act differently on a shared
// file mapping than on the anonymous memory that it expects.
#include "entry/exports.h"
#include "os/memory.h"
#include "runtime/fork.h"
#include "runtime/privatize.h"
#include "runtime/service.h"
#include "runtime/specimens.h"

namespace oakum::entry {
namespace {

namespace service = runtime::service;

constinit Next<int(void*, size_t, int)> next_madvise("madvise");
constinit Next<int(void*, size_t, int)> next_mprotect("mprotect");
constinit Next<int(void*, size_t, int, int)> next_pkey_mprotect("pkey_mprotect");
constinit Next<void*(void*, size_t, int, int, int, long)> next_mmap("mmap");
constinit Next<int(const void*, size_t)> next_mlock("mlock");
constinit Next<int(const void*, size_t, unsigned)> next_mlock2("mlock2");
constinit Next<int(int)> next_mlockall("mlockall");

constexpr int kAdviseDontNeedLocked = 24;

bool emulate_advice(void* start, size_t bytes, int advice) {
  const bool only_a_hint = advice <= MADV_WILLNEED || advice == MADV_HUGEPAGE ||
                           advice == MADV_NOHUGEPAGE || address_of(start) % os::page_bytes() != 0;
  if (!only_a_hint) runtime::specimens::leave_alone(start, bytes);
  if (only_a_hint || !runtime::make_private(start, bytes)) return false;
  // On a file mapping, these would bring the old bytes back, or fail.
  return (advice == MADV_DONTNEED || advice == MADV_FREE || advice == kAdviseDontNeedLocked) &&
         os::replace_with_anonymous(address_of(start), bytes, PROT_READ | PROT_WRITE);
}

// Ageing or a fork would take the program's new mapping for ours, and drop it.
void before_mapping(void* start, size_t bytes, int flags) {
  if ((flags & MAP_FIXED) == 0) return;
  runtime::specimens::leave_alone(start, bytes);
  runtime::make_private(start, bytes);
}

// Locking a private page copies it, so what the program then writes there never reaches the disk.
void before_locking(const void* start, size_t bytes) {
  runtime::specimens::leave_alone(start, bytes);
  runtime::make_private(start, bytes);
}

// Whatever is remapped afterwards loses its lock, and locked pages that stay shared reach the disk.
void before_locking_all() {
  runtime::withdraw_from_file();
  if (os::locks_entered == 0 && service::is_own_process()) runtime::specimens::make_all_room();
}

}  // namespace

void after_locking_all() {
  service::memory_is_locked.set(true);
  service::switches.get()->routing.set(false);
}

bool emulate_memory_call(long number, long address, long bytes, long detail, long flags) {
  void* start = pointer_to(address);
  switch (number) {
    case SYS_madvise:
      return emulate_advice(start, bytes, static_cast<int>(detail));
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      runtime::make_private(start, bytes);
      return false;
    case SYS_mlock:
    case SYS_mlock2:
      before_locking(start, bytes);
      return false;
    case SYS_mmap:
      before_mapping(start, bytes, static_cast<int>(flags));
      return false;
    case SYS_mlockall:
      before_locking_all();
      return false;
    case SYS_futex:
      // See shared_locks.cc. libstdc++'s futures wait this way. The second argument is the
      // operation.
      if ((bytes & FUTEX_PRIVATE_FLAG) == 0 && (bytes & FUTEX_CMD_MASK) != FUTEX_WAKE) {
        runtime::make_private(start, sizeof(uint32_t));
      }
      return false;
    default:
      return false;
  }
}

}  // namespace oakum::entry

using namespace oakum::entry;  // NOLINT(google-build-using-namespace)

OAKUM_INTERPOSE(int, madvise, void* start, size_t bytes, int advice) {
  return emulate_advice(start, bytes, advice) ? 0 : next_madvise.get()(start, bytes, advice);
}

OAKUM_INTERPOSE(int, mprotect, void* start, size_t bytes, int protection) {
  oakum::runtime::make_private(start, bytes);
  return next_mprotect.get()(start, bytes, protection);
}

OAKUM_INTERPOSE(int, pkey_mprotect, void* start, size_t bytes, int protection, int key) {
  oakum::runtime::make_private(start, bytes);
  return next_pkey_mprotect.get()(start, bytes, protection, key);
}

OAKUM_INTERPOSE(void*, mmap, void* start, size_t bytes, int protection, int flags, int file,
                long offset) {
  before_mapping(start, bytes, flags);
  return next_mmap.get()(start, bytes, protection, flags, file, offset);
}
OAKUM_ALIAS(mmap64, mmap);

OAKUM_INTERPOSE(int, mlock, const void* start, size_t bytes) {
  before_locking(start, bytes);
  return next_mlock.get()(start, bytes);
}

OAKUM_INTERPOSE(int, mlock2, const void* start, size_t bytes, unsigned flags) {
  before_locking(start, bytes);
  return next_mlock2.get()(start, bytes, flags);
}

OAKUM_INTERPOSE(int, mlockall, int flags) {
  before_locking_all();
  const int result = next_mlockall.get()(flags);
  if (result == 0) after_locking_all();
  return result;
}
