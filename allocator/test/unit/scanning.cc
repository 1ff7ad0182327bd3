#include "scan/scan_policy.h"

#include <string.h>

#include <initializer_list>

#include "scan/words.h"
#include "support/random.h"

using namespace oakum;

namespace {

constexpr uint64_t kMillisecondNs = 1'000'000;

// Returns the share of a core that scans take while a leak grows for a week, and counts them.
double share_of_core(uint64_t bytes_per_second, size_t& scans) {
  constexpr uint64_t kSeconds = uint64_t{7} * 24 * 3600;
  policy::ProofFacts facts{};
  facts.anonymous_bytes = 100 * kMiB;
  uint64_t spent_ns = 0;
  for (uint64_t second = 1; second <= kSeconds; ++second) {
    facts.stale_bytes += bytes_per_second;
    facts.rested += kSecond;
    facts.cost_ns = policy::estimated_scan_ns({facts.anonymous_bytes, 0, facts.stale_bytes, 0});
    if (!policy::is_proof_due(facts)) continue;
    ++scans;
    spent_ns += facts.cost_ns;
    facts.rested = 0;
    facts.stale_bytes_at_last_proof = facts.stale_bytes;
  }
  return static_cast<double>(spent_ns) / 1e9 / kSeconds;
}

bool finds(const uint64_t (&words)[4], uintptr_t address, bool unaligned) {
  bool found = false;
  scan::for_each_candidate(address_of(words), address_of(words + 4), unaligned, false,
                           [&](uintptr_t candidate) { found |= candidate == address; });
  return found;
}

}  // namespace

TEST(a_leak_is_scanned_each_time_that_it_doubles_and_at_little_cost) {
  for (const uint64_t rate : {kKiB, 30 * kKiB, kMiB}) {
    size_t scans = 0;
    CHECK(share_of_core(rate, scans) <= 0.002);
    CHECK_THAT(scans >= 4 && scans <= 16, "%zu scans", scans);
  }
}

TEST(little_stale_memory_is_never_scanned_unasked) {
  size_t scans = 0;
  share_of_core(50, scans);
  CHECK(scans == 0);
}

TEST(a_process_whose_pause_would_be_long_is_never_scanned_unasked) {
  policy::ProofFacts facts{kGiB, 0, kGiB, 1'000'000 * kSecond, 1000 * kMillisecondNs};
  CHECK(policy::is_proof_due(facts));
  facts.anonymous_bytes = 3 * kGiB;
  CHECK(!policy::is_proof_due(facts));
}

TEST(a_flood_of_requests_gets_a_tenth_of_a_core) {
  CHECK(policy::may_serve_request(0, 0));
  CHECK(!policy::may_serve_request(999, 100 * kMillisecondNs));
  CHECK(policy::may_serve_request(1000, 100 * kMillisecondNs));
}

TEST(a_scan_needs_room_for_its_tables_and_a_share_of_what_may_be_copied) {
  const policy::HeapSize spilled{20 * kMiB, kMiB, 10 * kGiB, 10 * kGiB / 256};
  CHECK(policy::has_room_for_scan(spilled, 80 * kMiB) &&
        !policy::has_room_for_scan(spilled, 60 * kMiB));
  const policy::HeapSize resident{800 * kMiB, 2 * kMiB, 800 * kMiB, 0};
  CHECK(policy::has_room_for_scan(resident, 220 * kMiB) &&
        !policy::has_room_for_scan(resident, 200 * kMiB));
}

TEST(workers_that_are_all_scanned_unasked_at_once_can_copy_everything) {
  const policy::HeapSize worker{100 * kMiB, 0, 100 * kMiB, 0};
  for (uint64_t workers = 1; workers <= 10; ++workers) {
    const uint64_t usage = workers * worker.anonymous_bytes;
    CHECK(policy::has_room_for_unasked_scan(worker, usage, policy::room_under_limit(kGiB, usage)) ==
          (workers <= 4));
  }
}

TEST(the_last_of_a_cgroups_limit_is_never_room) {
  CHECK(policy::room_under_limit(128 * kMiB, 112 * kMiB) == 0);
  CHECK(policy::room_under_limit(1000 * kMiB, 900 * kMiB) == 50 * kMiB);
  CHECK(policy::room_under_limit(1000 * kMiB, 2000 * kMiB) == 0);
}

TEST(a_marker_has_stalled_when_it_does_not_run_or_runs_far_too_long) {
  const policy::HeapSize heap{kGiB, 0, kGiB, 0};
  CHECK(!policy::has_marker_stalled(heap, kSecond, 60 * kSecond, 30'000 * kMillisecondNs));
  CHECK(policy::has_marker_stalled(heap, 11 * kSecond, 11 * kSecond, kMillisecondNs));
  CHECK(policy::has_marker_stalled(heap, 0, 100 * kSecond, 100'000 * kMillisecondNs));
  CHECK(policy::has_marker_stalled(heap, 0, 601 * kSecond, 1000 * kMillisecondNs));
}

TEST(failures_back_off_to_a_bound) {
  CHECK(policy::scan_backoff(1, true) < policy::scan_backoff(1, false));
  for (uint32_t failures = 1; failures < 100; ++failures) {
    const Millis backoff = policy::scan_backoff(failures, false);
    CHECK(backoff >= policy::scan_backoff(failures - 1, false) && backoff <= 30 * kSecond);
  }
}

TEST(a_pointer_is_found_at_any_offset_among_any_bytes) {
  test::Random random = test::Random::seeded();
  for (int round = 0; round < 100'000; ++round) {
    uint64_t words[4] = {};
    for (uint64_t& word : words) word = random.one_in(2) ? 0 : random.next() >> random.below(64);
    const size_t zero_bits = random.below(33);
    const uintptr_t highest = scan::kAddressMask >> random.below(14);
    const uintptr_t address = random.between(4 * kGiB, highest) >> zero_bits << zero_bits;
    const size_t offset = random.below(sizeof words - 7);
    memcpy(reinterpret_cast<char*>(words) + offset, &address, sizeof address);
    CHECK_THAT(finds(words, address, offset % 8 != 0), "%lx at %zu", address, offset);
  }
}
