// A scan sees the watched heap as it was at the snapshot, and leaves it as it found it.
#include <string.h>

#include <algorithm>

#include "scan/spilled.h"
#include "support/process.h"

using namespace test;

namespace {

constexpr size_t kObjectBytes = 4 * kKiB;

size_t resident_bytes_of(const Leak& leak, size_t first) {
  size_t bytes = 0;
  for (size_t index = first; index < leak.size(); ++index)
    bytes += resident_bytes(leak[index], kObjectBytes);
  return bytes;
}

// Returns the first of the objects that have left RAM.
size_t spill(Leak& leak, size_t bytes) {
  leak.grow_until_watched();
  const size_t first = leak.size();
  leak.grow(bytes);
  CHECK(eventually(
      [&] { return resident_bytes_of(leak, first) < bytes / 32 && totals().stale_bytes > bytes; }));
  return first;
}

bool is_shared(const Leak& leak) { return backing_of(leak.newest()) == Backing::kSharedSpillFile; }

}  // namespace

TEST_WITH(reachable_spilled_pages_stay_out_of_ram_and_stay_stale, SCAN_SPILLED) {
  constexpr size_t kBytes = 64 * kMiB;
  Leak leak(kObjectBytes);
  const size_t first = spill(leak, kBytes);
  const abi::Totals before = next_totals();
  const uint64_t request = request_scan();
  size_t peak = 0;
  CHECK(eventually([&] {
    if (find_marker() != 0) peak = std::max(peak, resident_bytes_of(leak, first));
    return totals().answered_request >= request;
  }));
  const abi::Totals after = scan();
  peak = std::max(peak, resident_bytes_of(leak, first));
  // One count can meet the window in several places, as both move on.
  CHECK_THAT(peak < kBytes / 2, "%zu bytes were in RAM", peak);
  CHECK(resident_bytes_of(leak, first) < kBytes / 16);
  CHECK(after.unreachable_bytes < 64 * kKiB && after.reachable_stale_bytes >= kBytes);
  CHECK(after.stale_bytes >= before.stale_bytes &&
        after.returned_bytes_total == before.returned_bytes_total);
  CHECK(leak.is_intact());
}

TEST_WITH(what_is_written_during_a_scan_is_kept_and_spills_afterwards, SCAN_SPILLED) {
  constexpr size_t kBytes = 4 * kMiB;
  Leak leak(kObjectBytes);
  const size_t first = spill(leak, kBytes);
  slow_markers_down();
  uint8_t version = 0;
  const abi::Totals answer = scan_while([&](pid_t) {
    leak.rewrite(++version);
    const bool was_lent = !is_shared(leak);
    // On through the pause that gives it back.
    while (find_marker() != 0 || (was_lent && !is_shared(leak) && totals().scans_total == 0)) {
      CHECK(leak.is_intact());
      leak.rewrite(++version);
      sleep_ms(5);
    }
    return was_lent;
  });
  CHECK(answer.scan_state == abi::ScanState::kDone && is_shared(leak));
  CHECK(eventually([&] { return resident_bytes_of(leak, first) < kBytes / 8; }));
  CHECK(leak.is_intact());
}

TEST_WITH(a_pointer_that_leaves_a_watched_page_during_the_mark_is_still_seen, SCAN_SPILLED) {
  constexpr size_t kCargoBytes = 256 * kKiB;
  Leak leak(kObjectBytes);
  leak.grow_until_watched();
  auto* slot = reinterpret_cast<void**>(leak.newest());
  static void* volatile elsewhere;
  run_apart([=] { *slot = aligned_alloc(4096, kCargoBytes); });
  slow_markers_down();
  const abi::Totals answer = scan_while([&](pid_t marker) {
    run_apart([=] {
      elsewhere = *slot;
      *slot = nullptr;
    });
    if (find_marker() == marker) return true;
    run_apart([=] {
      *slot = elsewhere;
      elsewhere = nullptr;
    });
    return false;
  });
  CHECK(answer.scan_state == abi::ScanState::kDone && answer.unreachable_bytes < kCargoBytes);
}

TEST_WITH(a_fork_during_a_scan_gives_each_side_its_own_view, SCAN_SPILLED) {
  Leak leak(kObjectBytes);
  spill(leak, 4 * kMiB);
  slow_markers_down();
  const abi::Totals answer = scan_while([&](pid_t marker) {
    leak.rewrite(1);
    const Gate parent_has_written;
    const pid_t child = start_child([&] {
      parent_has_written.await();
      CHECK(leak.is_intact());
      leak.rewrite(3);
    });
    const bool was_during_scan = find_marker() == marker;
    CHECK(leak.is_intact());
    leak.rewrite(2);
    parent_has_written.open();
    CHECK(succeeds(child));
    return was_during_scan;
  });
  CHECK(answer.scan_state == abi::ScanState::kDone);
  next_totals();
  CHECK(leak.is_intact());
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
}
