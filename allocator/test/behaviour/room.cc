// A process with room is only watched.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

void grow_slowly(Leak& leak, size_t bytes) {
  for (size_t grown = 0; grown < bytes; grown += kMiB) {
    leak.grow(kMiB);
    sleep_ms(20);
  }
}

bool maps_spill_file() {
  FILE* maps = fopen("/proc/self/maps", "re");
  const char* directory = getenv("OAKUM_SPILL_DIR");
  CHECK(maps != nullptr && directory != nullptr);
  bool found = false;
  for (char line[1024]; fgets(line, sizeof line, maps) != nullptr;) {
    found |= strstr(line, directory) != nullptr;
  }
  CHECK(fclose(maps) == 0);
  return found;
}

void check_is_only_watched() {
  Leak leak(1000);
  grow_slowly(leak, 96 * kMiB);
  const abi::Totals seen = next_totals();
  CHECK(seen.shortage == abi::Shortage::kRoom && seen.spill_state == abi::SpillState::kReady);
  CHECK(seen.site_count != 0 && seen.watched_bytes == 0 && seen.spill_file_bytes == 0);
  CHECK(seen.pauses_total == 0 && seen.scans_total == 0 && !maps_spill_file());
}

// The two sites differ in size class, and the second is the one in use.
void check_tells_stale_bytes_from_those_in_use() {
  constexpr size_t kEachBytes = 32 * kMiB;
  grow_heap();
  Leak leak(1000);
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the Leak keeps it
  Leak in_use(300, [](size_t bytes) { return opaque(malloc(bytes)); });
  for (size_t grown = 0; grown < kEachBytes; grown += kMiB) {
    leak.grow(kMiB);
    in_use.grow(kMiB);
    sleep_ms(20);
  }
  const auto stale_bytes = [&] {
    CHECK(in_use.is_intact());
    return totals().stale_bytes;
  };
  CHECK(eventually([&] { return stale_bytes() > kEachBytes * 8 / 10; }));
  for (const uint64_t until = now_ms() + 4000; now_ms() < until; sleep_ms(20)) {
    CHECK_THAT(stale_bytes() < kEachBytes * 12 / 10, "%lu stale", stale_bytes());
  }
  CHECK(!maps_spill_file());
  CHECK(eventually([&] { return leak.is_intact() && stale_bytes() < kEachBytes / 5; }));
}

}  // namespace

TEST(a_process_with_no_target_is_only_watched) { check_is_only_watched(); }

TEST_WITH(a_process_far_from_its_target_is_only_watched, "OAKUM_MEMORY_TARGET=1Gi") {
  check_is_only_watched();
}

TEST_WITH(a_stale_time_that_is_refused_asks_for_nothing, "OAKUM_STALE_AFTER=soon") {
  check_is_only_watched();
}

TEST_WITH(a_stale_time_asks_for_spilling_with_room, "OAKUM_STALE_AFTER=100ms") {
  Leak(1000).grow_until_spilled();
  CHECK(totals().shortage == abi::Shortage::kAsked && maps_spill_file());
}

TEST_WITH(a_leak_stays_anonymous_until_it_nears_the_target, "OAKUM_MEMORY_TARGET=160Mi") {
  Leak leak(1000);
  grow_slowly(leak, 64 * kMiB);
  CHECK(!maps_spill_file());
  grow_slowly(leak, 160 * kMiB);
  const abi::Totals seen = next_totals();
  CHECK(seen.shortage == abi::Shortage::kShort && seen.spilled_bytes > 64 * kMiB);
  CHECK(seen.footprint_bytes < 160 * kMiB && leak.is_intact());
}

TEST_WITH(memory_that_is_never_touched_makes_no_shortage, "OAKUM_MEMORY_TARGET=256Mi") {
  static void* blocks[64];
  for (void*& block : blocks) {
    block = opaque(malloc(32 * kMiB));
    sleep_ms(5);
  }
  CHECK(next_totals().shortage == abi::Shortage::kRoom && !maps_spill_file());
}

TEST_WITH(stale_bytes_are_estimated_in_observe_mode, "OAKUM_MODE=observe OAKUM_STALE_AFTER=2s") {
  check_tells_stale_bytes_from_those_in_use();
}

TEST_WITH(they_are_unknown_where_accesses_are_not_watched,
          "OAKUM_MODE=observe OAKUM_STALE_AFTER=1s OAKUM_USAGE=false") {
  grow_heap();
  Leak(1000).grow(32 * kMiB);
  CHECK(eventually([] { return totals().staleness_unknown_bytes > 24 * kMiB; }));
  CHECK(totals().stale_bytes == 0);
}
