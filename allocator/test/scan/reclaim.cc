// What OAKUM_MODE=reclaim frees, and what it must leave although no scan can reach it.
#include <utility>

#include "scan/reclaiming.h"
#include "scan/spilled.h"
#include "scan/spoiling.h"

using namespace test;

// NOLINTBEGIN(clang-analyzer-unix.Malloc): these tests leak on purpose
namespace {

constexpr size_t kObjectBytes = 1024;
constexpr size_t kTwins = 100;

// Long enough for whatever was lost before to have been reclaimed, if it ever would be.
template <typename Step>
abi::Totals outlast_reclaim(Step step) {
  const abi::Totals before = totals();
  return scan_until(step, [&](const abi::Totals& seen) {
    return seen.scans_total >= before.scans_total + 5 && seen.stale_bytes > before.watched_bytes;
  });
}

// Each link points to a freed slot, which the next link then takes.
template <typename Keep>
void expect_chain_to_end(Keep keep_first_link) {
  GrowingSite site(kObjectBytes, allocate_at<1>);
  site.lose(1);
  site.fill_span();
  expect_reclaimed(1, [&] { site.grow(); });
  // The filler must be stale by now, or its going stale would end the chain.
  const uint64_t scans = totals().scans_total;
  scan_until([] {}, [&](const abi::Totals& seen) { return seen.scans_total >= scans + 3; });
  uint64_t plainly_lost = 0;
  const auto lose_links = [&] {
    run_apart([&] {
      for (int count = 0; count < 16; ++count) {
        void* link = memset(allocate_at<1>(kObjectBytes), 0, kObjectBytes);
        if (count == 0 && plainly_lost == 0) keep_first_link(link);
        if (count == 0) memset(allocate_at<1>(kObjectBytes), 0, kObjectBytes);
        free(*static_cast<void**>(link) = allocate_at<1>(kObjectBytes));
      }
    });
    ++plainly_lost;
  };
  scan_until(lose_links, [&](const abi::Totals& seen) {
    return seen.reclaimed_objects_total > 1 + 2 * plainly_lost;
  });
  CHECK(site.is_intact());
}

}  // namespace

TEST_WITH(lost_objects_are_reclaimed_from_disk_without_being_read_back, RECLAIM_AT_ONCE) {
  GrowingSite site(kObjectBytes, allocate_at<1>);
  site.lose(10 * kTwins);
  site.fill_span();
  CHECK(eventually([] {
    const abi::Totals seen = next_totals();
    return seen.spilled_bytes + 128 * kKiB >= seen.watched_bytes;
  }));
  expect_reclaimed(10 * kTwins, [&] { site.grow(); });
  const abi::Totals seen = totals();
  CHECK(seen.reclaimed_bytes_total == 10 * kTwins * kObjectBytes);
  CHECK(seen.returned_bytes_total <= 256 * kKiB);  // the span that was still being filled
  CHECK(site.is_intact());
}

TEST_WITH(tolerate_mode_frees_nothing, "OAKUM_STALE_AFTER=100ms") {
  GrowingSite site(kObjectBytes, allocate_at<1>);
  site.lose(kTwins);
  const abi::Totals seen = outlast_reclaim([&] { site.grow(); });
  CHECK(seen.unreachable_objects >= kTwins && seen.reclaimed_objects_total == 0);
}

TEST_WITH(an_object_that_is_read_through_a_hidden_pointer_is_kept,
          "OAKUM_MODE=reclaim OAKUM_STALE_AFTER=2s") {
  GrowingSite site(kObjectBytes, allocate_at<1>);
  uintptr_t hidden = 0;
  run_apart([&] { hidden = disguise(site.new_object(7)); });
  site.fill_span();
  site.lose(kTwins);
  expect_reclaimed(kTwins, [&] {
    run_apart([&] { CHECK(*reveal<volatile char>(hidden) == 7); });
    site.grow();
  });
  site.check_and_free(reveal(hidden), 7);
}

TEST_WITH(a_hidden_object_of_a_quiet_site_is_kept_and_so_is_all_that_it_points_to,
          RECLAIM_AT_ONCE) {
  GrowingSite quiet(kObjectBytes, allocate_at<1>);
  GrowingSite site(kObjectBytes, allocate_at<2>);
  uintptr_t holders[2] = {};
  run_apart([&] {
    void* const objects[] = {quiet.new_object(0), calloc(1, 64)};  // watched, and in the fast heap
    for (size_t index = 0; index < 2; ++index) {
      void* middle = *static_cast<void**>(objects[index]) = site.new_object(0);
      *static_cast<void**>(middle) = site.new_object(7);
      holders[index] = disguise(objects[index]);
    }
  });
  site.lose(kTwins);
  expect_reclaimed(kTwins, [&] { site.grow(); });
  for (const uintptr_t holder : holders) site.check_and_free(**reveal<void**>(holder), 7);
}

TEST_WITH(a_hidden_data_set_is_kept_though_its_site_is_the_first_to_be_routed,
          "OAKUM_MODE=reclaim OAKUM_STALE_AFTER=10s") {
  constexpr size_t kBatch = 256;
  uint64_t began = now_ms();  // no later than its first watched object
  grow_heap();
  run_apart([&] {
    for (int watched_batches = 0; watched_batches < 30; sleep_ms(100)) {
      const uint64_t now = now_ms();
      void* object = nullptr;
      for (size_t index = 0; index < kBatch; ++index) object = allocate_at<1>(kObjectBytes);
      watched_batches += backing_of(object) != Backing::kOther ? 1 : 0;
      if (watched_batches == 0) began = now;
    }
  });
  if (now_ms() - began >= 8000) skip("the data set took too long to load");
  CHECK(eventually([] { return totals().stale_bytes >= 29 * kBatch * kObjectBytes; }));
  // Reclaim joins no scan within a quarter of the stale time of its last.
  for (int round = 0; round < 3; ++round) {
    sleep_ms(2500);
    CHECK(scan().reclaimed_objects_total == 0);
  }
}

TEST_WITH(a_hidden_object_that_is_read_during_a_scan_keeps_what_it_points_to, RECLAIM_AT_ONCE) {
  GrowingSite holders(kObjectBytes, allocate_at<1>);
  GrowingSite site(kObjectBytes, allocate_at<2>);
  void* volatile held = nullptr;
  uintptr_t hidden = 0;
  run_apart([&] {
    held = holders.new_object(0);
    hidden = disguise(held);
    *static_cast<void**>(held) = site.new_object(7);
  });
  holders.fill_span();
  site.fill_span();
  outlast_reclaim([&] {
    holders.grow();
    site.grow();
  });
  slow_markers_down();
  scan();
  held = nullptr;
  CHECK(scan().unreachable_objects != 0);

  bool was_in_time = false;
  const abi::Totals answer = scan_while([&](pid_t marker) {
    run_apart([&] { was_in_time = *reveal<void* volatile>(hidden) != nullptr; });
    was_in_time &= totals().reclaimed_objects_total == 0 && !has_ended(marker);
    return true;
  });
  if (!was_in_time) skip("the marker ended before the read");
  CHECK(answer.scan_state == abi::ScanState::kDone && answer.reclaimed_objects_total == 0);
}

TEST_WITH(a_lost_header_does_not_keep_a_lost_buffer_until_its_own_span_is_full, RECLAIM_AT_ONCE) {
  constexpr size_t kHeaderBytes = 32;
  constexpr size_t kSpanBytes = 64 * kKiB;
  GrowingSite headers(kHeaderBytes, allocate_at<1>);
  GrowingSite buffers(kObjectBytes, allocate_at<2>);
  void* list = nullptr;
  const auto add_header = [&] {
    void* header = allocate_at<1>(kHeaderBytes);
    *static_cast<void**>(header) = list;
    return list = header;
  };
  run_apart([&] {
    while (address_of(add_header()) % kSpanBytes >= 4 * kHeaderBytes) continue;
    for (size_t index = 0; index < kTwins; ++index) {
      *static_cast<void**>(headers.new_object(0)) = buffers.new_object(0);
    }
  });
  buffers.fill_span();
  uint64_t scans = 0;
  size_t added = 0;
  expect_reclaimed(2 * kTwins, [&] {
    buffers.grow();
    const uint64_t seen = totals().scans_total;
    if (std::exchange(scans, seen) == seen) return;
    for (int count = 0; count < 20; ++count, ++added) add_header();
  });
  CHECK(added < kSpanBytes / kHeaderBytes / 2);
}

TEST_WITH(one_stray_word_does_not_keep_all_that_is_lost_later,
          RECLAIM_AT_ONCE " OAKUM_USAGE=false") {
  void* volatile stray = nullptr;
  expect_chain_to_end([&](void* first_link) { stray = first_link; });
}

TEST_WITH(one_lost_object_of_a_quiet_site_does_not_keep_all_that_is_lost_later,
          RECLAIM_AT_ONCE " OAKUM_USAGE=false") {
  GrowingSite quiet(kObjectBytes, allocate_at<2>);
  uintptr_t hidden = 0;
  run_apart([&] { hidden = disguise(quiet.new_object(0)); });
  expect_chain_to_end([&](void* first_link) { *reveal<void*>(hidden) = first_link; });
}

TEST_WITH(a_site_is_left_alone_once_the_program_has_freed_what_no_scan_could_reach,
          RECLAIM_AT_ONCE) {
  GrowingSite hiding(kObjectBytes, allocate_at<1>);
  GrowingSite site(kObjectBytes, allocate_at<2>);
  uintptr_t hidden[2] = {};
  run_apart([&] {
    for (uintptr_t& address : hidden) address = disguise(hiding.new_object(7));
  });
  const uint64_t scans = next_totals().scans_total;
  scan_until([] {}, [&](const abi::Totals& seen) { return seen.scans_total >= scans + 3; });
  run_apart([&] { hiding.check_and_free(reveal(hidden[0]), 7); });
  hiding.fill_span();
  site.lose(kTwins);
  expect_reclaimed(kTwins, [&] {
    hiding.grow();
    site.grow();
  });
  hiding.check_and_free(reveal(hidden[1]), 7);
}

TEST_WITH(the_kill_switch_stops_reclaim_until_it_is_lifted, RECLAIM_AT_ONCE) {
  GrowingSite site(kObjectBytes, allocate_at<1>);
  void* volatile held = nullptr;
  run_apart([&] { held = site.new_object(7); });
  outlast_reclaim([&] { site.grow(); });

  abi::Control control{abi::kControlMagic, abi::kVersion, abi::Mode::kObserve};
  replace_control_file(&control, sizeof control);
  CHECK(eventually([] { return totals().mode == abi::Mode::kObserve; }));
  held = nullptr;
  for (int attempt = 0; attempt < 3; ++attempt) {
    site.fill_span();
    CHECK(try_scan().scan_state == abi::ScanState::kOff && totals().reclaimed_objects_total == 0);
  }
  control.mode_ceiling = abi::Mode::kUnset;
  replace_control_file(&control, sizeof control);
  expect_reclaimed(1, [&] { site.grow(); });
}

// Each spoilt scan is the second that an object needs.
TEST_WITH(a_marker_that_is_killed_or_stopped_or_talks_nonsense_frees_nothing, RECLAIM_AT_ONCE) {
  GrowingSite site(kObjectBytes, allocate_at<1>);
  void* volatile held = nullptr;
  run_apart([&] { held = site.new_object(7); });
  outlast_reclaim([&] { site.grow(); });
  slow_markers_down();
  scan();
  held = nullptr;
  CHECK(scan().unreachable_objects != 0);

  bool (*const spoilers[])(pid_t) = {
      [](pid_t marker) { return signal_in_time(marker, SIGKILL); },
      [](pid_t marker) { return signal_in_time(marker, SIGSTOP); },
      [](pid_t marker) {
        // Its last words are reclaim's bitmaps.
        return tamper(marker, [](int verdict, off_t bytes) {
          const uint64_t everything = ~uint64_t{0};
          CHECK(pwrite(verdict, &everything, sizeof everything, bytes - 8) == sizeof everything);
        });
      }};
  for (const auto spoil : spoilers) {
    uint64_t before = 0;  // not 0 only if a marker got away, on a busy machine
    const abi::Totals answer = scan_while([&](pid_t marker) {
      before = totals().reclaimed_objects_total;
      return spoil(marker);
    });
    CHECK(answer.scan_state == abi::ScanState::kMarkerFailed);
    CHECK(answer.reclaimed_objects_total == before);
  }
  scan_until([] {}, [](const abi::Totals& seen) { return seen.reclaimed_objects_total == 1; });
  CHECK(site.is_intact());
}

TEST_WITH(a_busy_site_that_loses_one_object_in_3000_is_routed_and_reclaimed, RECLAIM_AT_ONCE) {
  grow_heap();
  const auto churn = [] {
    for (int count = 0; count <= 3000; ++count) {
      void* object = allocate_at<1, 0>(2 * kObjectBytes);
      if (count != 0) free(object);
    }
  };
  const abi::Totals seen = scan_until(
      churn, [](const abi::Totals& seen) { return seen.reclaimed_bytes_total >= 128 * kKiB; });
  CHECK(seen.routed_site_count == 1);
}

// Nothing asks for these scans.
TEST_WITH(a_fast_leak_leaves_no_disk_space_or_page_tables_behind,
          RECLAIM_AT_ONCE " OAKUM_SPILL_LIMIT=256Mi") {
  constexpr size_t kLeakBytes = 16 * kKiB;
  constexpr size_t kMostBytes = 256 * kMiB;
  GrowingSite site(kLeakBytes, allocate_at<1>);
  site.fill_span();
  const abi::Totals before = next_totals();
  uintptr_t middle = 0;
  size_t leaked = 0;
  run_apart([&] {
    CHECK(eventually([&] {
      for (int count = 0; count < 16 && leaked < kMostBytes; ++count, leaked += kLeakBytes) {
        void* object = memset(allocate_at<1>(kLeakBytes), 1, kLeakBytes);
        if (leaked == 8 * kMiB) middle = disguise(object);
      }
      return totals().reclaimed_bytes_total >= 24 * kMiB;
    }));
  });
  scan_until([&] { site.grow(); },
             [&](const abi::Totals& seen) {
               const uint64_t more_bytes = seen.live_bytes - before.live_bytes;
               return more_bytes < leaked / 4 &&
                      seen.spill_file_bytes < before.spill_file_bytes + more_bytes + 24 * kMiB &&
                      backing_of(reveal(middle)) == Backing::kOther;
             });
  CHECK(succeeds(start_child([&] { CHECK(site.is_intact()); })) && site.is_intact());
}
// NOLINTEND(clang-analyzer-unix.Malloc)
