#include "placement/lifetime_policy.h"

#include <math.h>

#include "support/random.h"

using namespace oakum;
using namespace oakum::policy;
using abi::Lifetime;
using test::Random;

namespace {

struct FakeSite {
  FakeSite& died(size_t samples, Millis age, double weight = 1) {
    for (; samples != 0; --samples) lifetimes.deaths.add(age, weight);
    return *this;
  }

  FakeSite& alive(size_t samples, Millis age, float weight = 1) {
    for (; samples != 0; --samples) lifetimes.survivors.add(age, weight, lifetimes.deaths);
    return *this;
  }

  Lifetime after(Millis sampled_for) {
    conclude(lifetimes, sampled_for, scores);
    return lifetimes.measured;
  }

  sites::Lifetimes lifetimes{};
  PredictionScores scores{};
};

constexpr Millis kDay = 86'400 * kSecond;

}  // namespace

TEST(each_class_ends_just_below_its_power_of_ten) {
  Millis bound = 10;
  for (uint32_t number = 1; number <= 6; ++number, bound *= 10) {
    CHECK(FakeSite().died(3, bound - 1).after(kDay) == static_cast<Lifetime>(number));
    CHECK(FakeSite().died(3, bound).after(kDay) == static_cast<Lifetime>(number + 1));
  }
}

TEST(the_longest_lived_twentieth_is_left_out) {
  CHECK(FakeSite().died(96, 1).died(4, 5000).after(kDay) == Lifetime::kTenMilliseconds);
  CHECK(FakeSite().died(94, 1).died(6, 5000).after(kDay) == Lifetime::kTenSeconds);
}

TEST(a_sample_counts_for_as_many_objects_as_it_stands_for) {
  CHECK(FakeSite().died(1, 1, 8192).died(50, 5000).after(kDay) == Lifetime::kTenMilliseconds);
  CHECK(FakeSite().died(50, 1).died(1, 5000, 8192).after(kDay) == Lifetime::kTenSeconds);
}

TEST(too_few_samples_settle_nothing) {
  CHECK(FakeSite().after(kDay) == Lifetime::kUnknown);
  CHECK(FakeSite().died(2, 1).after(kDay) == Lifetime::kUnknown);
}

TEST(old_live_objects_keep_a_site_out_of_the_class_of_its_dead_ones) {
  CHECK(FakeSite().died(90, 1).alive(10, 50 * kSecond).after(kDay) == Lifetime::kUnknown);
  CHECK(FakeSite().died(90, 1).alive(10, 1000 * kSecond).after(kDay) == Lifetime::kLonger);
  CHECK(FakeSite().died(99, 1).alive(1, kDay).after(kDay) == Lifetime::kTenMilliseconds);
}

TEST(young_live_objects_say_nothing_about_later_ages) {
  CHECK(FakeSite().died(60, 5000).alive(40, 2000).after(kDay) == Lifetime::kTenSeconds);
  CHECK(FakeSite().died(60, 5000).alive(40, 6000).after(kDay) == Lifetime::kUnknown);
}

TEST(a_few_deaths_do_not_speak_for_many_younger_objects) {
  CHECK(FakeSite().died(3, 5000).alive(1000, 2000).after(kDay) == Lifetime::kUnknown);
}

TEST(a_site_is_immortal_if_it_frees_nothing_and_is_half_as_old_as_sampling) {
  CHECK(FakeSite().alive(1, 10 * kSecond).after(20 * kSecond) == Lifetime::kImmortal);
  CHECK(FakeSite().alive(1, 10 * kSecond).after(21 * kSecond) == Lifetime::kUnknown);
  CHECK(FakeSite().alive(9, 9 * kSecond).after(9 * kSecond) == Lifetime::kUnknown);
  CHECK(FakeSite().alive(1, 2000 * kSecond).after(kDay) == Lifetime::kLonger);
  CHECK(FakeSite().died(1, 1).alive(99, kDay).after(kDay) == Lifetime::kLonger);
}

TEST(a_prediction_is_scored_once_and_only_if_it_came_first) {
  const auto score = [](Lifetime predicted) {
    FakeSite site;
    site.lifetimes.predicted = predicted;
    site.after(kDay);
    site.died(3, 500).after(kDay);
    site.lifetimes.predicted = Lifetime::kImmortal;
    site.died(100, 5000).after(kDay);
    return site.scores.exact * 100 + site.scores.one_off * 10 + site.scores.wrong;
  };
  CHECK(score(Lifetime::kOneSecond) == 100);
  CHECK(score(Lifetime::kHundredMilliseconds) == 10 && score(Lifetime::kTenSeconds) == 10);
  CHECK(score(Lifetime::kHundredSeconds) == 1);
  CHECK(score(Lifetime::kUnknown) == 0);
}

// Exponential lifetimes have their 95th percentile at three times their mean.
TEST(a_steady_site_that_is_looked_at_any_time_is_unknown_or_within_one_class) {
  Random random = Random::seeded();
  size_t exact = 0;
  constexpr size_t kTrials = 300;
  for (size_t trial = 0; trial < kTrials; ++trial) {
    const uint32_t truth = random.between(2, 6);
    const double mean = pow(10, truth) * static_cast<double>(random.between(15, 70)) / 300;
    const auto now = static_cast<Millis>(mean * static_cast<double>(random.between(1, 40)));
    FakeSite site;
    Millis live_ages[1000];
    size_t live = 0;
    while (site.lifetimes.deaths.samples + live < 1000) {
      const double uniform = static_cast<double>(random.between(1, 1'000'000)) / 1e6;
      const auto life = static_cast<Millis>(-mean * log(uniform));
      const Millis age = random.below(now);
      if (life <= age) {
        site.died(1, life);
      } else {
        live_ages[live++] = age;
      }
    }
    while (live != 0) site.alive(1, live_ages[--live]);
    const auto found = static_cast<uint32_t>(site.after(now));
    CHECK_THAT(found == 0 || (found + 1 >= truth && found <= truth), "%u for %u", found, truth);
    exact += found == truth ? 1 : 0;
  }
  CHECK_THAT(exact >= kTrials * 8 / 10, "only %zu were exact", exact);
}
