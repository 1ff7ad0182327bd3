#include "sites/sampler.h"

#include <math.h>

#include <initializer_list>

#include "support/random.h"

using namespace oakum;
using namespace oakum::sites;

namespace {

constexpr int kSamples = 200'000;

// The estimate's relative error has a standard deviation of at most 1/sqrt(samples). This is five.
bool is_unbiased(double estimated_objects, double objects) {
  return fabs(estimated_objects / objects - 1) < 5 / sqrt(kSamples);
}

Sampler seeded_sampler() {
  Sampler sampler;
  sampler.seed(test::Random::seeded().next());
  return sampler;
}

}  // namespace

TEST(hit_probability_is_within_a_millionth_of_the_exact_one) {
  for (const size_t interval : {kDensestIntervalBytes, kSparseIntervalBytes}) {
    for (size_t bytes = 16; bytes < kGiB; bytes += bytes / 8) {
      const double exact = -expm1(-static_cast<double>(bytes) / static_cast<double>(interval));
      CHECK(fabs(hit_probability(bytes, interval) / exact - 1) < 1e-6);
    }
  }
}

TEST(weighted_samples_add_up_to_the_true_count_at_every_size) {
  Sampler sampler = seeded_sampler();
  for (const size_t interval : {kDensestIntervalBytes, kSparseIntervalBytes}) {
    for (size_t bytes = 16; bytes <= 64 * kMiB; bytes *= 2) {
      double objects = 0;
      for (int count = 0; count < kSamples; ++count) {
        objects += sampler.draw_gap(bytes, interval) + 1;
      }
      const double estimate = kSamples / hit_probability(bytes, interval);
      CHECK_THAT(is_unbiased(estimate, objects), "%zu bytes, one in %zu: %g for %g", bytes,
                 interval, estimate, objects);
    }
  }
}

// A fixed stride could see only one of two sites that take turns.
TEST(sites_that_take_turns_are_sampled_alike) {
  Sampler sampler = seeded_sampler();
  constexpr size_t kSites = 8;
  int hits[kSites] = {};
  size_t position = 0;
  for (size_t count = 0; count < kSites * kSamples; ++count) {
    position += sampler.draw_gap(1024, kDensestIntervalBytes) + 1;
    ++hits[position % kSites];
  }
  for (const int site_hits : hits) CHECK(is_unbiased(site_hits, kSamples));
}

TEST(the_dense_interval_bounds_the_live_samples_of_a_heap_up_to_8_gib) {
  for (size_t heap_bytes = kMiB; heap_bytes <= 8 * kGiB; heap_bytes *= 2) {
    CHECK(heap_bytes / dense_interval_for(heap_bytes) <= 16384);
  }
}

TEST(a_debt_leaves_a_slow_leak_dense_and_bounds_the_samples_of_a_fast_load) {
  const auto samples_in_a_second_of = [](size_t bytes) {
    uint32_t debt = 0;
    for (size_t at = 0; at < bytes; ++debt) at += widen_for_debt(kDensestIntervalBytes, debt);
    return debt;
  };
  CHECK(samples_in_a_second_of(16 * kMiB) == 16 * kMiB / kDensestIntervalBytes);
  CHECK(samples_in_a_second_of(512 * kMiB) < 3 * kDenseSamplesPerSecond);
}

TEST(fleeting_samples_are_thinned_but_never_for_long_beside_a_slow_leak) {
  // The leak needs a new slice after each `period` samples.
  for (const uint32_t period : {0U, 100U, 10'000U, 1'000'000U}) {
    Thinning thinning;
    uint32_t thinned = 0, thinned_slices = 0;
    for (uint32_t sample = 1; sample <= 20'000'000; ++sample) {
      thinning.note_fleeting_sample();
      thinned += thinning.widen(1) != 1 ? 1 : 0;
      if (period == 0 || sample % period != 0) continue;
      thinned_slices += thinning.widen(1) != 1 ? 1 : 0;
      thinning.end();
    }
    CHECK(period != 0 || thinned > 19'990'000);
    CHECK_THAT(thinned_slices <= 8, "%u slices", thinned_slices);
  }
}
