// A scan sees the watched heap as it was at the snapshot, and leaves it as it found it.
#include <string.h>
#include <sys/resource.h>

#include <algorithm>

#include "scan/spilled.h"
#include "scan/spoiling.h"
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

// Those of tracers and markers that have been collected.
long helpers_major_faults() {
  rusage usage{};
  CHECK(getrusage(RUSAGE_CHILDREN, &usage) == 0);
  return usage.ru_majflt;
}

// Drops the clean pages that nothing maps.
void drop_spill_cache() {
  const int file = open_keepers_file("/spill/", O_RDONLY);
  CHECK(file >= 0 && posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
  close(file);
}

// How often the process maps the part of the spill file that lies under an address.
size_t views_of(const void* address) {
  struct View {
    uintptr_t start, end, offset, inode;
  };
  const auto for_each_view = [](auto visit) {
    FILE* maps = fopen("/proc/self/maps", "re");
    CHECK(maps != nullptr);
    for (char line[1024]; fgets(line, sizeof line, maps) != nullptr;) {
      char* rest = line;
      View view{};
      view.start = strtoul(rest, &rest, 16);
      view.end = strtoul(rest + 1, &rest, 16);
      view.offset = strtoul(strchr(rest + 1, ' '), &rest, 16);
      view.inode = strtoul(strchr(rest + 1, ' '), &rest, 10);
      visit(view);
    }
    fclose(maps);
  };
  View page{};
  for_each_view([&](View view) {
    const uintptr_t distance = address_of(address) - view.start;
    if (distance < view.end - view.start) page = {0, 0, view.offset + distance, view.inode};
  });
  size_t count = 0;
  for_each_view([&](View view) {
    count += view.inode == page.inode && page.offset - view.offset < view.end - view.start ? 1 : 0;
  });
  return count;
}

uint8_t* page_of(uint8_t* object) { return object - address_of(object) % 4096; }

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

TEST_WITH(no_pause_waits_for_the_disk_to_take_back_what_was_written, SCAN_SPILLED) {
  Leak leak(kObjectBytes);
  spill(leak, 4 * kMiB);
  for (int times = 0; times < 16; ++times) slow_markers_down();
  uint8_t version = 0;
  long faults_before = 0;
  scan_while([&](pid_t marker) {
    faults_before = helpers_major_faults();
    leak.rewrite(++version);
    drop_spill_cache();
    return signal_in_time(marker, SIGKILL);  // before it reads from the disk itself
  });
  const long faults = helpers_major_faults() - faults_before;
  CHECK_THAT(faults < 16, "%ld major faults", faults);
  CHECK(is_shared(leak) && leak.is_intact());
}

TEST_WITH(a_hint_on_one_page_does_not_leave_the_rest_private_after_a_scan, SCAN_SPILLED) {
  Leak leak(kObjectBytes);
  const size_t first = spill(leak, 4 * kMiB);
  CHECK(madvise(page_of(leak[first + 500]), 4096, MADV_SEQUENTIAL) == 0);
  CHECK(scan().pauses_total >= 2);  // the snapshot's, and one that gives back
  for (size_t index = first; index < leak.size(); index += 16) {
    const bool is_near = index > first + 500 - 16 && index < first + 500 + 16;
    CHECK(is_near || backing_of(leak[index]) != Backing::kPrivateSpillFile);
  }
  CHECK(leak.is_intact());
}

TEST_WITH(only_what_is_protected_during_a_scan_stays_private, SCAN_SPILLED) {
  Leak leak(kObjectBytes);
  const size_t first = spill(leak, 4 * kMiB);
  uint8_t* page = page_of(leak[first + 500]);
  for (int times = 0; times < 2; ++times) slow_markers_down();
  const abi::Totals answer = scan_while([&](pid_t) {
    memset(page, 0, 4096);
    CHECK(mprotect(page, 4096, PROT_READ) == 0);
    return true;
  });
  CHECK(answer.scan_state == abi::ScanState::kDone && is_filled_with(page, 4096, 0));
  CHECK(!mapping_has_flag(page, "wr") && !mapping_has_flag(page, "sh"));
  CHECK(backing_of(leak[first + 250]) == Backing::kSharedSpillFile && is_shared(leak));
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
      CHECK(views_of(leak.newest()) == 1);  // and none that was set aside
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
