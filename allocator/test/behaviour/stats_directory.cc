// What processes learn through OAKUM_STATS_DIR: the kill switch, and each other's use of the disk.
#include <stdio.h>
#include <stdlib.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

void set_ceiling(abi::Mode mode) {
  const abi::Control control{abi::kControlMagic, abi::kVersion, mode};
  replace_control_file(&control, sizeof control);
}

constexpr size_t kLimitBytes = 16 * kMiB;

void leak_to_the_limit(Leak& leak) {
  grow_heap();
  size_t steps = 0;
  CHECK(eventually([&] {
    if (++steps <= 32) leak.grow(kMiB);
    return totals().spill_state == abi::SpillState::kLimitReached;
  }));
}

}  // namespace

TEST_WITH(the_kill_switch_stops_spilling_and_loses_nothing_until_it_is_lifted, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  set_ceiling(abi::Mode::kObserve);
  const abi::Totals stopped = next_totals();
  CHECK(stopped.mode == abi::Mode::kObserve && stopped.spill_state == abi::SpillState::kObserving);
  leak.grow(4 * kMiB);
  CHECK(leak.is_intact() && backing_of(leak.newest()) == Backing::kOther);
  const uint64_t evicted = next_totals().evicted_bytes_total;
  CHECK(leak.is_intact());
  CHECK(next_totals().evicted_bytes_total == evicted);
  CHECK(totals().watched_bytes == stopped.watched_bytes);

  set_ceiling(abi::Mode::kUnset);
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
}

TEST_WITH(a_process_that_grows_under_the_kill_switch_never_takes_disk, SPILL_AT_ONCE) {
  set_ceiling(abi::Mode::kObserve);
  Leak(1000).grow(24 * kMiB);
  const abi::Totals now = next_totals();
  CHECK(now.mode == abi::Mode::kObserve && now.watched_bytes == 0 && now.spill_file_bytes == 0);
}

TEST_WITH(disk_is_given_back_after_setuid_under_the_kill_switch, SPILL_AT_ONCE) {
  if (geteuid() != 0) skip("only root can drop root");
  Leak leak(1000);
  leak.grow_until_spilled();
  leak.grow(8 * kMiB);
  set_ceiling(abi::Mode::kObserve);
  CHECK(eventually([] { return totals().mode == abi::Mode::kObserve; }));
  CHECK(setuid(65534) == 0);
  const uint64_t taken = next_totals().spill_file_bytes;
  for (size_t index = 0; index < leak.size(); ++index) free(leak[index]);
  CHECK(eventually([&] { return totals().spill_file_bytes < taken; }));
}

TEST(a_damaged_or_missing_control_file_does_not_lift_the_kill_switch) {
  set_ceiling(abi::Mode::kObserve);
  grow_heap();
  replace_control_file("these are not the right bytes", 29);
  CHECK(next_totals().mode == abi::Mode::kObserve);
  CHECK(remove(StatsPath(abi::kControlFileName).text) == 0);
  CHECK(next_totals().mode == abi::Mode::kObserve);
}

TEST_WITH(the_control_file_cannot_turn_spilling_on, "OAKUM_MODE=observe") {
  set_ceiling(abi::Mode::kTolerate);
  grow_heap();
  CHECK(next_totals().mode == abi::Mode::kObserve);
}

TEST_WITH(processes_share_the_spill_limit_while_they_live,
          WATCH_WITH_ROOM " OAKUM_SPILL_LIMIT=16Mi") {
  const Gate other_is_full;
  const Gate other_may_end;
  const pid_t other = start_child([&] {
    Leak leak(1000);
    leak_to_the_limit(leak);
    other_is_full.open();
    other_may_end.await();
  });
  CHECK(eventually([=] { return totals(other).spill_file_bytes > kLimitBytes / 2; }));
  other_is_full.await();

  Leak leak(1000);
  leak_to_the_limit(leak);
  CHECK(next_totals().spill_file_bytes + totals(other).spill_file_bytes <= kLimitBytes);

  other_may_end.open();
  CHECK(succeeds(other));
  CHECK(eventually([] { return totals().spill_state == abi::SpillState::kReady; }));
  leak.grow_until_watched();
  CHECK(leak.is_intact());
}
