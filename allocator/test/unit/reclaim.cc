#include "reclaim/reclaim_policy.h"

#include "support/random.h"

using namespace oakum;
using namespace oakum::policy;
using Refill = heap::WatchedSpan::Refill;
using Standing = policy::Losses::Standing;

namespace {

constexpr Millis kStaleAfter = 120 * kSecond;

// A site as the policy is told of it: reviewed once a second, and now and then scanned.
struct FakeSite {
  void grow(uint64_t seconds, uint64_t bytes_per_second) {
    for (; seconds != 0; --seconds) {
      note_site_size(losses, live_bytes += bytes_per_second, object_bytes, now += kSecond);
      review_trial(losses, now);
    }
  }

  void scan(uint64_t allocations, uint64_t lost_bytes) {
    verdict.allocations += allocations;
    verdict.unreachable_pool_bytes += lost_bytes;
    note_site_verdict(losses, verdict, now);
  }

  bool may_free_from(Millis allocated_at) const {
    return is_eligible({now - allocated_at, true}, losses, kStaleAfter, now);
  }

  policy::Losses losses{};
  SiteVerdict verdict{};
  uint64_t live_bytes = 0;
  uint64_t object_bytes = 4 * kKiB;
  Millis now = 1000 * kSecond;
};

ClassLosses class_that_lost(uint64_t bytes) {
  ClassLosses losses{};
  note_class_losses(losses, 0);
  note_class_losses(losses, bytes);
  return losses;
}

}  // namespace

TEST(an_object_is_eligible_once_its_site_has_grown_on_for_the_stale_time) {
  FakeSite site;
  site.grow(10, kMiB);
  const Millis born = site.now;
  site.grow(119, kMiB);
  CHECK(!site.may_free_from(born));
  site.grow(3, kMiB);
  CHECK(site.may_free_from(born));
  CHECK(!is_eligible({site.now - born, false}, site.losses, kStaleAfter, site.now));
}

TEST(a_data_set_that_is_loaded_and_left_alone_is_never_eligible) {
  FakeSite site;
  const Millis first = site.now;
  site.grow(100, 10 * kMiB);
  for (int day = 0; day < 30; ++day) {
    site.grow(86400, 0);
    CHECK(!site.may_free_from(first));
  }
}

TEST(a_site_that_only_rises_and_falls_is_not_growing) {
  test::Random random = test::Random::seeded();
  FakeSite site;
  const Millis first = site.now;
  site.grow(10, kMiB);
  for (int second = 0; second < 10000; ++second) {
    site.live_bytes = random.below(10 * kMiB);
    site.grow(1, 0);
    CHECK(!site.may_free_from(first));
  }
}

TEST(a_site_of_small_objects_needs_to_gain_only_sixteen) {
  FakeSite site;
  site.object_bytes = 32;
  const Millis born = site.now;
  site.grow(125, 32);
  CHECK(!site.may_free_from(born));
  site.grow(32, 32);
  CHECK(site.may_free_from(born));
}

TEST(a_large_unreachable_set_needs_growth_in_proportion) {
  FakeSite site;
  const Millis first = site.now;
  site.grow(100, 10 * kMiB);
  site.scan(0, site.live_bytes);
  site.grow(3600, 16 * kKiB);
  CHECK(!site.may_free_from(first));
}

TEST(a_site_that_reclaim_keeps_flat_still_counts_as_growing) {
  FakeSite site;
  site.grow(200, kMiB);
  const Millis born = site.now;
  for (int second = 0; second < 125; ++second) {
    site.live_bytes -= kMiB;
    site.losses.reclaimed_bytes += kMiB;
    site.grow(1, kMiB);
  }
  CHECK(site.may_free_from(born));
}

TEST(a_forked_child_does_not_take_its_parents_reclaim_for_a_fall) {
  FakeSite site;
  site.losses.reclaimed_bytes = kGiB;
  site.grow(10, kMiB);
  forget_reclaimed(site.losses);
  const Millis born = site.now;
  site.grow(125, kMiB);
  CHECK(site.losses.reclaimed_bytes == 0 && site.may_free_from(born));
}

TEST(a_busy_site_stays_routed_for_as_long_as_it_loses_objects) {
  FakeSite site;
  for (int scan = 0; scan < 100; ++scan) {
    site.grow(60, 0);
    site.scan(10'000'000, 48);
    CHECK(site.losses.standing == Standing::kLeaking);
  }
  site.scan(10'000'000, 0);
  CHECK(!site.losses.is_pinned());
}

TEST(an_unreachable_sample_starts_one_trial) {
  FakeSite site;
  site.verdict.unreachable_sampled_bytes = 512 * kKiB;
  site.scan(1000, 0);
  CHECK(site.losses.standing == Standing::kOnTrial);
  site.scan(kTrialAllocations, 0);
  site.scan(kTrialAllocations, 0);
  CHECK(!site.losses.is_pinned());
}

TEST(a_trial_ends_even_if_scans_stop) {
  FakeSite site;
  ClassLosses of_class = class_that_lost(kTrialPriceBytes);
  begin_trial(site.losses, of_class, site.now);
  site.grow(kLongestTrial / kSecond, 0);
  CHECK(!site.losses.is_pinned());
}

TEST(what_a_class_had_lost_at_its_first_scan_buys_no_trial) {
  FakeSite site;
  site.scan(1'000'000, 0);
  ClassLosses of_class{};
  for (int scan = 0; scan < 10; ++scan) note_class_losses(of_class, scan % 2 == 0 ? kGiB : 0);
  CHECK(trial_merit(site.losses, of_class) == 0);
}

TEST(the_busier_site_is_tried_first_and_an_idle_one_never) {
  FakeSite busy;
  FakeSite quiet;
  busy.scan(1'000'000, 0);
  quiet.scan(1000, 0);
  const ClassLosses of_class = class_that_lost(kTrialPriceBytes);
  CHECK(trial_merit(busy.losses, of_class) > trial_merit(quiet.losses, of_class));
  CHECK(trial_merit(quiet.losses, of_class) > 0 && trial_merit({}, of_class) == 0);
}

TEST(each_trial_of_an_innocent_site_takes_four_times_the_losses) {
  FakeSite site;
  ClassLosses of_class = class_that_lost(0);
  int trials = 0;
  for (uint64_t lost = 0; lost <= 85 * kTrialPriceBytes; lost += kTrialPriceBytes) {
    site.scan(uint64_t{1} << 30, 0);
    note_class_losses(of_class, lost);
    if (trial_merit(site.losses, of_class) == 0) continue;
    begin_trial(site.losses, of_class, site.now);
    ++trials;
  }
  CHECK(trials == 4);
}

TEST(a_span_drains_once_an_eighth_is_lost_unless_its_pool_is_full_of_holes) {
  RefillFacts facts{.slots = 64,
                    .unreachable_objects = 7,
                    .holds_more_than_itself = false,
                    .is_open = false,
                    .is_anonymous = false,
                    .pool_live_bytes = 8 * kMiB,
                    .pool_hole_bytes = 0,
                    .pool_unreachable_bytes = kMiB};
  CHECK(refill_for(Refill::kAsUsual, facts) == Refill::kAsUsual);
  facts.unreachable_objects = 8;
  CHECK(refill_for(Refill::kAsUsual, facts) == Refill::kNever);
  facts.pool_hole_bytes = 5 * kMiB;
  CHECK(refill_for(Refill::kAsUsual, facts) == Refill::kAsUsual);
  CHECK(refill_for(Refill::kNever, facts) == Refill::kNever);
  facts.is_anonymous = true;
  CHECK(refill_for(Refill::kNever, facts) == Refill::kEvenIfPrivate);
  facts.unreachable_objects = 0;
  CHECK(refill_for(Refill::kNever, facts) == Refill::kAsUsual);
}

TEST(the_open_span_drains_only_if_it_holds_more_than_itself) {
  RefillFacts facts{.slots = 64,
                    .unreachable_objects = 32,
                    .holds_more_than_itself = false,
                    .is_open = true,
                    .is_anonymous = false,
                    .pool_live_bytes = 8 * kMiB,
                    .pool_hole_bytes = 0,
                    .pool_unreachable_bytes = kMiB};
  CHECK(refill_for(Refill::kAsUsual, facts) == Refill::kAsUsual);
  facts.unreachable_objects = 1;
  facts.holds_more_than_itself = true;
  CHECK(refill_for(Refill::kAsUsual, facts) == Refill::kNever);
}

TEST(sites_start_afresh_at_each_step_however_much_is_kept_already) {
  for (const uint64_t kept : {uint64_t{0}, uint64_t{1024} * kMiB}) {
    uint64_t level = kept + kMiB;
    CHECK(!should_start_afresh(level, kept));
    CHECK(!should_start_afresh(level, kept + kChainStepBytes - 1));
    CHECK(should_start_afresh(level, kept + kChainStepBytes));
    CHECK(!should_start_afresh(level, kept + kChainStepBytes));
  }
}

TEST(scans_wait_for_growth_and_keep_to_their_share_of_a_core) {
  ReclaimPace pace{.heap_bytes = 64 * kMiB,
                   .reachable_bytes = 60 * kMiB,
                   .grown_bytes = 512 * kKiB,
                   .awaits_verdict = false,
                   .since_last_scan = 20 * kSecond,
                   .last_cost_ns = 100'000'000};
  CHECK(!wants_reclaim_scan(pace));
  pace.grown_bytes = kMiB;
  CHECK(wants_reclaim_scan(pace));
  pace.since_last_scan = kSecond;
  CHECK(!wants_reclaim_scan(pace));
  pace.grown_bytes = 60 * kMiB;
  CHECK(wants_reclaim_scan(pace));
  pace.since_last_scan = kSecond / 2;
  CHECK(!wants_reclaim_scan(pace));
}
