#include "placement/placement_policy.h"

#include <math.h>

#include <initializer_list>

#include "sites/rare_site_sampler.h"
#include "support/random.h"

using namespace oakum;
using namespace oakum::policy;
using abi::Lifetime;
using Role = policy::Placement::Role;

namespace {

struct FakeSite {
  uint64_t per_second;
  sites::Lifetimes lifetimes{};
  policy::Placement placement{};
  PlacementFacts facts{};
  uint64_t allocated = 0;
};

// A size class with short-lived traffic and one rare site, reviewed once a second.
struct FakeClass {
  FakeClass() {
    common.lifetimes.mostly_dead = true;
    common.lifetimes.mean_age = 400;
    rare.lifetimes.mean_age = 5000;
  }

  Role after(uint64_t seconds) {
    for (; seconds != 0; --seconds) {
      now += kSecond;
      note_size(history, swinging && now / kSecond % 2 == 0 ? kMiB : 100 * kMiB, hole_bytes, now);
      Traffic traffic;
      for (FakeSite* site : {&common, &rare}) {
        note_pace(site->placement, site->allocated += site->per_second, kSecond);
        traffic.add(site->lifetimes, site->placement.per_second);
      }
      for (FakeSite* site : {&common, &rare}) {
        site->facts.class_has_gain = has_gain(history, traffic, now);
        review_role(site->placement, site->lifetimes, site->facts, traffic, now);
      }
      CHECK(common.placement.role != Role::kPacked);
    }
    return rare.placement.role;
  }

  FakeSite common{10'000'000};
  FakeSite rare{1000};
  ClassHistory history{};
  bool swinging = true;
  uint64_t hole_bytes = 0;
  Millis now = 0;
};

}  // namespace

TEST(a_rare_site_that_outlives_a_swinging_class_is_packed_with_no_prediction) {
  FakeClass heap;
  CHECK(heap.after(2) == Role::kPacked);
  CHECK(class_to_pack_by(heap.rare.lifetimes) == Lifetime::kTenSeconds);
}

TEST(a_young_site_is_packed_only_on_a_prediction) {
  FakeClass heap;
  heap.rare.lifetimes.mean_age = 100;
  CHECK(heap.after(9) == Role::kNone);
  heap.rare.lifetimes.predicted = Lifetime::kLonger;
  CHECK(heap.after(1) == Role::kPacked);
  CHECK(class_to_pack_by(heap.rare.lifetimes) == Lifetime::kLonger);
}

TEST(samples_overrule_wrong_predictions_either_way) {
  FakeClass heap;
  heap.common.lifetimes.predicted = Lifetime::kImmortal;
  heap.rare.lifetimes.predicted = Lifetime::kTenMilliseconds;
  CHECK(heap.after(2) == Role::kPacked);

  FakeClass other;
  other.rare.lifetimes = other.common.lifetimes;
  other.rare.lifetimes.predicted = Lifetime::kImmortal;
  CHECK(other.after(9) == Role::kNone);
}

TEST(a_site_that_lives_no_longer_than_the_rest_is_left_alone) {
  FakeClass heap;
  heap.common.lifetimes.mean_age = 4000;
  CHECK(heap.after(9) == Role::kNone);
}

TEST(a_class_at_rest_gets_no_slow_path_unless_it_is_fragmented_and_quiet) {
  FakeClass heap;
  heap.swinging = false;
  heap.common.per_second = 100'000;
  CHECK(heap.after(20) == Role::kNone);
  heap.hole_bytes = 80 * kMiB;
  CHECK(heap.after(1) == Role::kPacked);
  heap.common.per_second = 10'000'000;
  CHECK(heap.after(1) == Role::kNone);
}

TEST(packing_stops_when_the_swings_or_the_site_do) {
  FakeClass heap;
  CHECK(heap.after(5) == Role::kPacked);
  heap.swinging = false;
  CHECK(heap.after(12) == Role::kNone);
  heap.swinging = true;
  CHECK(heap.after(2) == Role::kPacked);
  heap.rare.per_second = 0;
  CHECK(heap.after(59) == Role::kPacked && heap.after(1) == Role::kNone);
}

TEST(a_site_that_turns_busy_is_barred_for_twice_as_long_each_time) {
  FakeClass heap;
  for (uint64_t barred = 60; barred <= 240; barred *= 2) {
    CHECK(heap.after(2) == Role::kPacked);
    heap.rare.per_second = 300'000;
    CHECK(heap.after(1) == Role::kNone);
    heap.rare.per_second = 1000;
    CHECK(heap.after(barred - 1) == Role::kNone);
  }
}

TEST(a_site_whose_placed_objects_die_young_is_barred) {
  FakeClass heap;
  CHECK(heap.after(2) == Role::kPacked);
  heap.rare.facts.live_objects = 5000;
  heap.rare.facts.freed_objects = 1000;
  CHECK(heap.after(1) == Role::kPacked);
  heap.rare.facts.live_objects = 0;
  heap.rare.facts.freed_objects = 20'000;
  CHECK(heap.after(1) == Role::kNone && heap.after(50) == Role::kNone);
}

TEST(short_lived_large_objects_are_placed_only_to_fill_gaps) {
  FakeClass heap;
  heap.common.per_second = 500;
  heap.common.facts.is_large = true;
  heap.after(5);
  CHECK(heap.common.placement.role == Role::kNone);
  heap.common.facts.has_gaps_to_fill = true;
  heap.after(1);
  CHECK(heap.common.placement.role == Role::kFillsGaps);
}

TEST(fruitless_searching_takes_an_ever_smaller_share_of_the_time) {
  ClassHistory history{};
  size_t seconds = 0;
  for (Millis now = kSecond; now < 3600 * kSecond; now += kSecond) {
    review_search(history, {}, false, now);
    start_search(history, now);
    seconds += history.searching ? 1 : 0;
  }
  CHECK(seconds >= 10 && seconds <= 20);
}

TEST(searching_waits_out_slow_swings_but_not_many_allocations) {
  const auto seconds_searched = [](float per_second) {
    ClassHistory history{};
    history.fragmented = true;
    Traffic traffic;
    traffic.add({}, per_second);
    Millis now = 0;
    for (start_search(history, now); history.searching;) {
      review_search(history, traffic, true, now += kSecond);
    }
    return now / kSecond;
  };
  CHECK(seconds_searched(100'000) == 300 && seconds_searched(20'000'000) == 25);
}

TEST(searched_samples_are_few_and_count_the_unrouted_callers_without_bias) {
  sites::Sampler sampler;
  sampler.seed(test::Random::seeded().next());
  for (const size_t one_in : {100, 1000, 10'000}) {
    constexpr size_t kAllocations = 10'000'000;
    sites::RareSiteSampler rare_sites;
    double estimate = 0;
    size_t samples = 0;
    for (size_t count = 1; count <= kAllocations; ++count) {
      CHECK(rare_sites.takes_part_in(1));
      if (count % one_in != 0) {
        rare_sites.pass();
      } else if (const size_t interval = rare_sites.draw(sampler, 64)) {
        estimate += 1 / sites::hit_probability(64, interval);
        ++samples;
      }
    }
    CHECK(fabs(estimate * static_cast<double>(one_in) / kAllocations - 1) < 0.1);
    CHECK(samples >= kAllocations / 10'001 && samples <= kAllocations / 1000);
  }
}

TEST(a_thread_gives_up_an_epoch_with_no_unrouted_callers_or_too_many) {
  sites::Sampler sampler;
  sites::RareSiteSampler rare_sites;
  size_t count = 0;
  for (; rare_sites.takes_part_in(1); ++count) rare_sites.pass();
  CHECK(count < 300'000);
  for (count = 0; rare_sites.takes_part_in(2); ++count) rare_sites.draw(sampler, 64);
  CHECK(count > 10 && count < 10'000);
}
