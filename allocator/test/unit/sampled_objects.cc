// The rules for taking sampled objects, and what looks at one are taken to prove.
#include "usage/sampling_policy.h"

#include "support/harness.h"
#include "support/random.h"
#include "usage/sightings.h"

namespace {

namespace abi = oakum::abi;
namespace rules = oakum::policy::sampled_objects;
using oakum::policy::Sight;
using oakum::policy::Sightings;
using test::kMiB;

constexpr size_t kPage = 4096;

bool has(const abi::UsageChunk& chunk, uint32_t flag) { return (chunk.flags & flag) != 0; }

abi::UsageChunk chunk_of(const Sightings& sightings, uint64_t ended_ns) {
  abi::UsageChunk chunk{};
  chunk.bytes = kPage;
  chunk.ended_ns = ended_ns;
  sightings.describe(chunk);
  return chunk;
}

// An object of one page, as the kernel shows it.
struct Page {
  void access(uint64_t now_ns, bool writes) {
    if (first_ns == 0) first_ns = now_ns;
    last_ns = now_ns;
    (writes ? was_written : was_read) = true;
    contents += writes ? 1 : 0;
    bit = was_written;
  }

  Sight look(uint64_t now_ns, bool is_last) {
    const size_t touched = first_ns != 0 ? kPage : 0;
    const Sight sight{now_ns, now_ns,  was_written ? kPage : 0, bit ? kPage : 0, touched,
                      0,      touched, bit ? contents : 0,      is_last,         false};
    bit &= is_stuck;
    return sight;
  }

  bool is_stuck = false;  // the kernel will not clear its bit
  bool bit = false;
  bool was_read = false;
  bool was_written = false;
  uint64_t contents = 0;
  uint64_t first_ns = 0;
  uint64_t last_ns = 0;
};

rules::Candidate site_with(uint64_t live_bytes) {
  rules::Candidate candidate{};
  candidate.bytes = 64;
  candidate.heap_bytes = 1024 * kMiB;
  candidate.places = rules::kMost;
  candidate.live_bytes = live_bytes;
  candidate.since_last_ns = rules::kSecondNs;
  return candidate;
}

void take_all_it_may(rules::Candidate& candidate) {
  for (; rules::should_take(candidate, {}); ++candidate.places_used) {
    candidate.held = ++candidate.taken;
  }
}

}  // namespace

TEST(no_history_of_accesses_is_described_falsely) {
  test::Random random = test::Random::seeded();
  constexpr uint64_t kEnd = 40;
  size_t timed = 0;
  for (int history = 0; history < 100'000; ++history) {
    Page page{.is_stuck = random.one_in(4)};
    Sightings sightings{};
    const uint64_t rarity = 2 + random.below(60);
    for (uint64_t now = 1; now < kEnd; ++now) {
      if (random.one_in(rarity)) page.access(now, random.one_in(2));
      if (random.one_in(5)) sightings.note(page.look(now, false));
    }
    if (random.one_in(2)) {
      sightings.note(page.look(kEnd, true));
    } else {
      sightings.note_unseen_end();
    }
    const abi::UsageChunk chunk = chunk_of(sightings, kEnd);
    CHECK(has(chunk, abi::kChunkAccessed) == (page.first_ns != 0) ||
          (page.first_ns != 0 && !has(chunk, abi::kChunkAccessKnown)));
    CHECK(!has(chunk, abi::kChunkRead) || page.was_read);
    CHECK(!has(chunk, abi::kChunkReadsKnown));
    CHECK(has(chunk, abi::kChunkWritten) == page.was_written ||
          (page.was_written && !has(chunk, abi::kChunkWritesKnown)));
    if (!has(chunk, abi::kChunkTimesKnown)) continue;
    ++timed;
    CHECK(chunk.first_access_ns <= page.first_ns && chunk.last_access_ns >= page.last_ns);
  }
  CHECK(timed > 30'000);
}

TEST(a_page_written_in_the_middle_of_a_look_is_not_taken_for_one_that_was_read) {
  Sightings sightings{};
  sightings.note({1, 1, 0, 0, kPage, 0, kPage, 0, false, false});
  CHECK(!has(chunk_of(sightings, 2), abi::kChunkRead | abi::kChunkWritesKnown));
  sightings.note({2, 2, kPage, kPage, kPage, 0, kPage, 0, false, false});
  CHECK(!has(chunk_of(sightings, 3), abi::kChunkRead));
}

TEST(an_object_in_use_at_the_latest_look_is_not_called_idle_since) {
  Page page;
  Sightings sightings{};
  page.access(1, true);
  sightings.note(page.look(2, false));
  CHECK(chunk_of(sightings, 100).last_access_ns == 100);
  sightings.note(page.look(3, false));
  CHECK(chunk_of(sightings, 100).last_access_ns == 2);
}

TEST(an_array_that_is_being_filled_has_no_range_until_it_stops) {
  Sightings sightings{};
  const auto range_is_known_after = [&](uint64_t now_ns, size_t written) {
    sightings.note({now_ns, now_ns, written, written, written, 0, written, 0, false, false});
    abi::UsageChunk chunk{};
    chunk.bytes = 8 * kPage;
    chunk.ended_ns = now_ns + 1;
    sightings.describe(chunk);
    return (chunk.flags & abi::kChunkRangeKnown) != 0;
  };
  CHECK(!range_is_known_after(10, 2 * kPage));
  CHECK(range_is_known_after(20, 2 * kPage));
  CHECK(!range_is_known_after(30, 5 * kPage));
  CHECK(range_is_known_after(40, 8 * kPage));
}

TEST(a_site_that_holds_the_whole_heap_leaves_places_for_others) {
  rules::Candidate whole = site_with(1024 * kMiB);
  take_all_it_may(whole);
  CHECK(whole.held > 20 && whole.held < rules::kMost / 3);
}

TEST(many_small_sites_leave_places_for_a_large_one_that_comes_late) {
  size_t used = 0;
  for (int site = 0; site < 10'000; ++site) {
    rules::Candidate small = site_with(kMiB / 10);
    small.places_used = used;
    take_all_it_may(small);
    used = small.places_used;
  }
  rules::Candidate large = site_with(100 * kMiB);
  large.places_used = used;
  take_all_it_may(large);
  CHECK(used != 0 && large.held >= 10);
}

TEST(a_debt_for_pages_stops_only_the_large_sampled_objects_that_would_add_to_it) {
  rules::Budget budget{};
  budget.pages.spent_ns = 10 * rules::kMillisecondNs;
  rules::Candidate candidate = site_with(kMiB);
  CHECK(rules::should_take(candidate, budget));
  candidate.bytes = kMiB;
  CHECK(!rules::should_take(candidate, budget));
  candidate.is_fresh = true;
  CHECK(rules::should_take(candidate, budget));
}

TEST(a_site_that_churns_stops_before_a_rare_one_when_the_budget_runs_out) {
  rules::Budget budget{};
  budget.taking.spent_ns = 3 * rules::kMillisecondNs;
  rules::Candidate candidate = site_with(kMiB);
  candidate.taken = candidate.freed = 1;
  CHECK(rules::should_take(candidate, budget));
  candidate.taken = candidate.freed = 1000;
  CHECK(!rules::should_take(candidate, budget));
  budget.taking.earn(3 * rules::kSecondNs);
  CHECK(rules::should_take(candidate, budget));
}

TEST(filling_new_pages_is_no_use_of_old_ones) {
  const auto used_after_ns = [](size_t accessed_pages) {
    Sightings sightings{};
    for (const uint64_t look : {1, 2}) {
      const size_t written = (1000 + (look * 10)) * kPage;
      sightings.note(
          {look, look, written, accessed_pages * kPage, written, 0, written, 0, false, false});
    }
    return sightings.used_after_ns();
  };
  CHECK(used_after_ns(11) == 0);
  CHECK(used_after_ns(200) == 1);
}
