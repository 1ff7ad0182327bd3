// Calls that a program may make on its own heap objects, and that would act differently on a shared
// file mapping than on the anonymous memory that it expects.
#include <sys/resource.h>

#include "entry/executable_memory.h"
#include "entry/exports.h"
#include "os/memory.h"
#include "runtimes/ruby.h"
#include "service/service.h"
#include "spill/page_traits.h"
#include "spill/privatize.h"
#include "spill/restrictions.h"
#include "usage/sampled_objects.h"

namespace oakum::entry {
namespace {

bool emulate_advice(void* start, size_t bytes, int advice) {
  const bool only_a_hint = advice <= MADV_WILLNEED || advice == MADV_HUGEPAGE ||
                           advice == MADV_NOHUGEPAGE || address_of(start) % os::page_bytes() != 0;
  if (!only_a_hint) sampled_objects::leave_alone(start, bytes);
  return !only_a_hint && make_private(start, bytes) &&
         page_traits::advise(address_of(start), bytes, advice);
}

// Ageing or a fork would take a mapping that the program puts there for ours, and drop it. And
// locking a private page copies it, so what the program then writes there never reaches the disk.
void hand_to_program(const void* start, size_t bytes) {
  sampled_objects::leave_alone(start, bytes);
  make_private(start, bytes);
}

// Whatever is remapped afterwards loses its lock, and locked pages that stay shared reach the disk.
void before_locking_all() {
  restrictions::make_all_private();
  if (service::may_be_used()) sampled_objects::make_all_room();
}

// Under either limit, the kernel may refuse the remapping that a fork needs.
void before_limiting(long process, long resource, const rlimit* limit) {
  if ((resource != RLIMIT_AS && resource != RLIMIT_DATA) ||
      (process != 0 && process != os::process_id()) || !os::is_readable(address_of(limit)) ||
      limit->rlim_cur == RLIM_INFINITY) {
    return;
  }
  restrictions::forbid_spilling(abi::SpillState::kNoAddressSpace);
}

template <typename Call>
auto as_memory_call(long number, const void* start, size_t bytes, long detail, long flags,
                    Call call) {
  const auto address = static_cast<long>(address_of(start));
  emulate_memory_call(number, address, static_cast<long>(bytes), detail, flags);
  const auto result = call();
  if ((long)result != -1) {  // NOLINT: takes integers and pointers alike
    after_memory_call(number, address, static_cast<long>(bytes), detail, flags);
  }
  return result;
}

}  // namespace

void after_memory_call(long number, long address, long bytes, long detail, long flags) {
  if (number == SYS_mprotect || number == SYS_pkey_mprotect) {
    const auto key = static_cast<int>(number == SYS_mprotect ? -1 : flags);
    page_traits::note_protection(address, bytes, static_cast<int>(detail), key);
  } else if (number == SYS_mmap) {
    if ((flags & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_SHARED)
      service::has_new_shared_mapping.store(true);
    if ((flags & MAP_FIXED) != 0) page_traits::note_replacement(address, bytes);
  } else if (number == SYS_mlockall) {
    service::memory_is_locked.set(true);
    service::switches.get()->routing.set(false);
  }
}

bool emulate_memory_call(long number, long address, long bytes, long detail, long flags) {
  void* start = pointer_to(address);
  switch (number) {
    case SYS_madvise:
      return emulate_advice(start, bytes, static_cast<int>(detail));
    case SYS_mprotect:
    case SYS_pkey_mprotect: {
      const bool has_traits = make_private(start, bytes);
      if ((detail & PROT_EXEC) != 0) {
        allow_execution(address, bytes, static_cast<int>(detail), has_traits);
      }
      return false;
    }
    case SYS_mlock:
    case SYS_mlock2:
      hand_to_program(start, bytes);
      return false;
    case SYS_mmap:
      if ((flags & MAP_FIXED) != 0) hand_to_program(start, bytes);
      return false;
    case SYS_mlockall:
      before_locking_all();
      return false;
    case SYS_setrlimit:
      before_limiting(0, static_cast<int>(address), pointer_to<rlimit>(bytes));
      return false;
    case SYS_prlimit64:
      before_limiting(static_cast<int>(address), static_cast<int>(bytes),
                      pointer_to<rlimit>(detail));
      return false;
    case SYS_futex:
      // See shared_locks.cc. libstdc++'s futures wait this way. The second argument is the
      // operation.
      if ((bytes & FUTEX_PRIVATE_FLAG) == 0 && (bytes & FUTEX_CMD_MASK) != FUTEX_WAKE) {
        make_private(start, sizeof(uint32_t));
      }
      return false;
    default:
      return false;
  }
}

OAKUM_FORWARD(int, madvise, void* start, size_t bytes, int advice) {
  return emulate_advice(start, bytes, advice) ? 0 : next_madvise.get()(start, bytes, advice);
}

OAKUM_FORWARD(int, mprotect, void* start, size_t bytes, int protection) {
  const runtimes::RubyProtection for_ruby(address_of(__builtin_return_address(0)), protection);
  return as_memory_call(SYS_mprotect, start, bytes, protection, 0,
                        [=] { return next_mprotect.get()(start, bytes, protection); });
}

OAKUM_FORWARD(int, pkey_mprotect, void* start, size_t bytes, int protection, int key) {
  return as_memory_call(SYS_pkey_mprotect, start, bytes, protection, key,
                        [=] { return next_pkey_mprotect.get()(start, bytes, protection, key); });
}

OAKUM_FORWARD(void*, mmap, void* start, size_t bytes, int protection, int flags, int file,
              long offset) {
  runtimes::note_mapping_for_ruby(address_of(__builtin_return_address(0)),
                                  address_of(__builtin_dwarf_cfa()));
  return as_memory_call(SYS_mmap, start, bytes, protection, flags, [=] {
    return next_mmap.get()(start, bytes, protection, flags, file, offset);
  });
}
OAKUM_ALIAS(mmap64, mmap);

OAKUM_FORWARD(int, mlock, const void* start, size_t bytes) {
  hand_to_program(start, bytes);
  return next_mlock.get()(start, bytes);
}

OAKUM_FORWARD(int, mlock2, const void* start, size_t bytes, unsigned flags) {
  hand_to_program(start, bytes);
  return next_mlock2.get()(start, bytes, flags);
}

OAKUM_FORWARD(int, mlockall, int flags) {
  return as_memory_call(SYS_mlockall, nullptr, 0, 0, 0, [=] { return next_mlockall.get()(flags); });
}

OAKUM_FORWARD(int, setrlimit, int resource, const rlimit* limit) {
  before_limiting(0, resource, limit);
  return next_setrlimit.get()(resource, limit);
}
OAKUM_ALIAS(setrlimit64, setrlimit);

OAKUM_FORWARD(int, prlimit, pid_t process, int resource, const rlimit* limit, rlimit* old) {
  before_limiting(process, resource, limit);
  return next_prlimit.get()(process, resource, limit, old);
}
OAKUM_ALIAS(prlimit64, prlimit);

}  // namespace oakum::entry
