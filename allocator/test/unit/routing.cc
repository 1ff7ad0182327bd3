#include "spill/routing_policy.h"

#include <initializer_list>

#include "support/random.h"

using namespace oakum;
using namespace oakum::policy;
using test::Random;

namespace {

constexpr uint64_t kSampleBytes = 8 * kKiB;

// A site as the policy is told of it: sampled as it grows, and reviewed once a second.
struct FakeSite {
  void sample(uint64_t bytes = kSampleBytes) {
    facts.site_live_bytes += bytes;
    if (!growth.growing) note_sample(growth, facts, now);
  }

  void free(uint64_t bytes) {
    facts.site_live_bytes -= bytes;
    facts.site_has_freed = true;
  }

  void wait_seconds(uint64_t seconds) {
    for (; seconds != 0; --seconds) {
      review_age(growth, age += kSecond);
      review(growth, facts.site_live_bytes, now += kSecond);
    }
  }

  // Returns how much that took.
  uint64_t leak_until_routed() {
    uint64_t leaked = 0;
    for (; !routed() && leaked < kGiB; leaked += kSampleBytes) sample();
    return leaked;
  }

  bool routed() const { return should_route(growth, {}); }

  sites::Growth growth{};
  SampleFacts facts{.site_live_bytes = 0,
                    .site_error_bytes = 0,
                    .object_bytes = 48,
                    .heap_bytes = 100 * kMiB,
                    .heap_live_bytes = 100 * kMiB,
                    .patient_heap_bytes = 0,
                    .site_live_objects = 0,
                    .is_regrown_buffer = false,
                    .site_has_freed = false,
                    .heap_is_surging = false};
  Millis now = 1000 * kSecond;
  Millis age = 0;
};

}  // namespace

TEST(a_leak_is_routed_before_it_has_lost_128_kib) {
  CHECK(FakeSite().leak_until_routed() <= 128 * kKiB);
}

TEST(a_new_site_that_only_fills_up_at_the_start_is_never_routed) {
  FakeSite site;
  site.facts.heap_bytes = 20 * kMiB;
  site.facts.patient_heap_bytes = patient_heap_bytes(0, 0);
  for (int count = 0; count < 1000; ++count) site.sample();
  site.wait_seconds(60);
  site.sample();  // chance sets a new record
  CHECK(!site.routed());
}

TEST(patience_with_a_new_leak_ends_with_the_room_or_after_five_seconds) {
  for (const bool by_age : {false, true}) {
    FakeSite site;
    site.facts.heap_bytes = 20 * kMiB;
    site.facts.patient_heap_bytes = patient_heap_bytes(0, 0);
    for (int count = 0; count < 100; ++count) site.sample();
    CHECK(!site.routed());
    if (by_age) {
      site.wait_seconds(5);
    } else {
      site.facts.heap_bytes = site.facts.patient_heap_bytes;
    }
    CHECK(site.leak_until_routed() <= 128 * kKiB);
  }
}

TEST(a_new_growing_buffer_waits_only_while_it_is_alone_and_there_is_room) {
  const auto lost_bytes = [](double objects, uint64_t target_bytes) {
    FakeSite site;
    site.facts.is_regrown_buffer = true;
    site.facts.site_live_objects = objects;
    site.facts.patient_heap_bytes = patient_heap_bytes(target_bytes, 0);
    return site.leak_until_routed();
  };
  CHECK(lost_bytes(1, 0) == 128 * kMiB);
  CHECK(lost_bytes(kNewPeaks, 0) <= 128 * kKiB);
  CHECK(lost_bytes(1, 128 * kMiB) <= 128 * kKiB);
}

TEST(patience_takes_at_most_an_eighth_of_the_room_under_a_target) {
  CHECK(patient_heap_bytes(128 * kMiB, 48 * kMiB) == 10 * kMiB);
  CHECK(patient_heap_bytes(128 * kMiB, 200 * kMiB) == 0);
  CHECK(patient_heap_bytes(64 * kGiB, 0) == patient_heap_bytes(0, 0));
}

TEST(nothing_is_routed_in_a_small_heap) {
  FakeSite site;
  site.facts.heap_bytes = kRouteFromHeapBytes - 1;
  site.facts.heap_is_surging = true;
  site.facts.object_bytes = kMiB;
  for (int count = 0; count < 7; ++count) site.sample(kMiB);
  CHECK(!site.routed());
}

TEST(a_buffer_that_is_freed_each_time_is_never_routed) {
  FakeSite site;
  site.facts.object_bytes = kMiB;
  for (int second = 0; second < 3600; ++second) {
    site.sample(kMiB);
    site.free(kMiB);
    site.wait_seconds(1);
    CHECK(!site.routed());
  }
}

TEST(in_a_surge_a_large_object_is_routed_at_once_unless_its_site_frees) {
  FakeSite leaking;
  leaking.facts.heap_is_surging = true;
  leaking.facts.object_bytes = kMiB;
  FakeSite freeing = leaking;
  freeing.free(0);
  leaking.sample(kMiB);
  freeing.sample(kMiB);
  CHECK(leaking.routed() && !freeing.routed());
}

TEST(a_site_stays_routed_while_it_grows_and_no_longer) {
  FakeSite site;
  site.leak_until_routed();
  for (int second = 0; second < 600; ++second) {
    site.sample();
    site.wait_seconds(1);
    CHECK(site.routed());
  }
  site.wait_seconds(10);
  CHECK(!site.routed());
}

TEST(a_site_that_wavers_around_one_size_is_rarely_routed) {
  Random random = Random::seeded();
  int routed_seconds = 0;
  for (int trial = 0; trial < 20; ++trial) {
    FakeSite site;
    for (int second = 0; second < 3600; ++second) {
      // Each of about 64 live samples lasts four seconds on average.
      for (uint64_t live = site.facts.site_live_bytes / kSampleBytes; live != 0; --live) {
        if (random.one_in(4)) site.free(kSampleBytes);
      }
      for (uint64_t added = random.between(8, 24); added != 0; --added) site.sample();
      site.wait_seconds(1);
      routed_seconds += site.routed() ? 1 : 0;
    }
  }
  CHECK_THAT(routed_seconds < 20 * 3600 / 50, "routed for %d seconds", routed_seconds);
}

TEST(a_slow_leak_ends_up_routed_for_good) {
  FakeSite site;
  for (int minute = 0; minute < 600; ++minute) {
    site.sample();
    site.wait_seconds(60);
    CHECK(minute < 60 || site.routed());
  }
}

TEST(an_old_burst_does_not_hide_a_later_leak) {
  FakeSite site;
  for (int count = 0; count < 500; ++count) site.sample(kMiB);
  site.wait_seconds(1);
  site.free(500 * kMiB);
  site.wait_seconds(120);
  CHECK(!site.routed() && site.leak_until_routed() <= 128 * kKiB);
}

TEST(a_settled_site_is_still_routed_to_fill_large_holes) {
  CHECK(should_route({}, {10 * kMiB, kMiB, false}));
  CHECK(!should_route({}, {10 * kMiB, 4 * kKiB, false}));
  CHECK(!should_route({}, {kGiB, kMiB, false}));
}

TEST(a_site_that_churns_leaves_its_holes_unless_memory_is_short) {
  sites::Growth growth{};
  review_pace(growth, 10'000'000, 1'000'000);
  CHECK(!should_route(growth, {10 * kMiB, kMiB, false}));
  CHECK(should_route(growth, {10 * kMiB, kMiB, true}));
  // A large cache that turns over slowly would be held twice for a long time.
  review_pace(growth, 11'000'000, 100'000'000);
  CHECK(should_route(growth, {10 * kMiB, kMiB, false}));
}

TEST(a_site_that_only_replaces_its_objects_settles_at_once) {
  FakeSite site;
  site.leak_until_routed();
  note_churn(site.growth, kChurnAllocations - 1, site.facts.site_live_bytes, site.now);
  CHECK(site.routed());
  note_churn(site.growth, kChurnAllocations, site.facts.site_live_bytes, site.now);
  CHECK(!site.routed());
}

TEST(a_site_that_leaks_one_object_in_a_million_ends_up_routed_for_good) {
  FakeSite site;
  uint64_t lost = 0;
  for (int round = 0; round < 100; ++round) {
    lost += site.leak_until_routed();
    note_churn(site.growth, 1'000'000, site.facts.site_live_bytes, site.now);
  }
  CHECK(site.routed() && lost <= 512 * kKiB);
}

TEST(a_site_that_churns_is_routed_again_only_for_a_rise_beyond_its_error) {
  for (const uint64_t target_bytes : {uint64_t{0}, 64 * kMiB}) {
    FakeSite site;
    site.leak_until_routed();
    note_churn(site.growth, kChurnAllocations, site.facts.site_live_bytes, site.now);
    site.facts.site_error_bytes = kMiB;
    site.facts.patient_heap_bytes = patient_heap_bytes(target_bytes, 0);
    CHECK(site.leak_until_routed() == (target_bytes == 0 ? 3 * kMiB : kGrowthBytes));
  }
}

TEST(nearly_empty_spans_do_not_end_the_patience_with_a_new_site) {
  FakeSite site;
  site.facts.heap_live_bytes = 12 * kMiB;
  site.facts.patient_heap_bytes = patient_heap_bytes(0, 0);
  for (int count = 0; count < 1000; ++count) site.sample();
  CHECK(!site.routed());
}
