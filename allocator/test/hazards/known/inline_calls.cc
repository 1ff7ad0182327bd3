// System calls that bypass libc, which no preloaded library can see being made.
#include <signal.h>
#include <sys/mman.h>

#include "hazards/hazard.h"
#include "os/syscall.h"
#include "support/stats.h"

using namespace test;

namespace {

// As far as another program's leak would have to grow in order to be watched.
void grow_in_spite_of_shortage(Leak& leak) {
  grow_heap();
  for (int step = 0; step < 64; ++step) {
    leak.grow(256 * kKiB);
    sleep_ms(20);
  }
}

}  // namespace

TEST_WITH(an_inline_clone_gives_the_child_its_own_view, SPILL_AT_ONCE) {
  Leak leak(1000);
  grow_in_spite_of_shortage(leak);
  const long child = oakum::os::raw_call(SYS_clone, SIGCHLD);
  if (child == 0) {
    leak.rewrite(1);
    _exit(0);
  }
  CHECK(succeeds(child));
  CHECK_THAT(leak.is_intact(), "the child's writes reached the parent");
  CHECK(next_totals().spill_state == abi::SpillState::kInlineCalls);
}

TEST_WITH(an_inline_madvise_dontneed_gives_zeroes, SPILL_AT_ONCE) {
  Leak leak(3 * kPagesBytes);
  grow_in_spite_of_shortage(leak);
  uint8_t* pages = aligned_by_hand(leak.newest());
  CHECK(oakum::os::raw_call(SYS_madvise, address_of(pages), kPagesBytes, MADV_DONTNEED) == 0);
  CHECK(is_filled_with(pages, kPagesBytes, 0));
}

TEST_WITH(a_process_with_room_learns_that_it_cannot_spill, "OAKUM_MEMORY_TARGET=8Gi") {
  grow_heap();
  sleep_ms(15'000);
  CHECK(eventually([] { return totals().spill_state == abi::SpillState::kInlineCalls; }));
  CHECK(totals().shortage == abi::Shortage::kRoom);
}
