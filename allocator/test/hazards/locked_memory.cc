// Programs lock memory to keep secrets off the disk, and page faults out of their way.
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "hazards/hazard.h"
#include "support/stats.h"

using namespace test;

namespace {

void need_to_lock_much() {
  constexpr uint64_t kLockCapability = 1 << 14;
  if ((field_of("/proc/self/status", "CapEff:", 16) & kLockCapability) == 0) {
    skip("locking a large heap needs CAP_IPC_LOCK");
  }
}

void check_is_locked_and_off_the_disk(const void* address) {
  CHECK(backing_of(address) != Backing::kSharedSpillFile);
  CHECK(mapping_has_flag(address, " lo"));
}

void check_locks_what_has_spilled(int (*lock_all)()) {
  need_to_lock_much();
  Leak leak(1000);
  leak.grow_until_spilled();
  CHECK_CALL(lock_all());
  check_is_locked_and_off_the_disk(leak.newest());
  leak.grow(kMiB);
  CHECK(backing_of(leak.newest()) != Backing::kSharedSpillFile);
  check_child_can_rewrite(leak);
}

}  // namespace

TEST_WITH(nothing_spills_after_mlockall, SPILL_AT_ONCE) {
  need_to_lock_much();
  CHECK_CALL(mlockall(MCL_CURRENT | MCL_FUTURE));
  grow_heap();
  Leak leak(1000);
  leak.grow(16 * kMiB);
  const abi::Totals seen = next_totals();
  CHECK(seen.spill_state == abi::SpillState::kMemoryLocked && seen.watched_bytes == 0);
  check_is_locked_and_off_the_disk(leak.newest());
  CHECK(leak.is_intact());
}

TEST_WITH(mlockall_takes_back_what_has_spilled, SPILL_AT_ONCE) {
  check_locks_what_has_spilled([] { return mlockall(MCL_CURRENT); });
}

TEST_WITH(it_does_as_a_plain_system_call_too, SPILL_AT_ONCE) {
  check_locks_what_has_spilled([]() -> int { return syscall(SYS_mlockall, MCL_CURRENT); });
}

TEST_WITH(a_locked_object_stays_locked_and_off_the_disk_through_a_fork, SPILL_AT_ONCE) {
  uint8_t* secret = watched_object(1000);
  CHECK_CALL(mlock(secret, 1000));
  fork_once();
  next_totals();
  check_is_locked_and_off_the_disk(secret);
}

// The kernel refuses to take locked pages back, so they still hold their old bytes.
TEST(calloc_gives_zeroes_where_locked_memory_was_freed) {
  grow_heap();
  void* object = memset(malloc(kMiB), 1, kMiB);
  CHECK_CALL(mlock(object, kMiB));
  free(object);
  next_totals();
  next_totals();
  for (int count = 0; count < 8; ++count) CHECK(is_filled_with(opaque(calloc(1, kMiB)), kMiB, 0));
}

SCENARIO(lock_a_small_process) {
  if (geteuid() == 0) CHECK_CALL(syscall(SYS_setuid, kNobody));  // root ignores the limit
  void* object = opaque(&malloc)(100);
  CHECK_CALL(mlockall(MCL_CURRENT));
  free(object);
}

TEST(a_small_process_can_lock_itself_within_the_usual_8_mib) {
  const rlimit usual{8 * kMiB, 8 * kMiB};
  if (setrlimit(RLIMIT_MEMLOCK, &usual) != 0) skip("the limit on locked memory is lower here");
  check_ends_silently(run_scenario("lock_a_small_process"));
}
