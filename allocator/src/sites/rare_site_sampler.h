// Finds the rare callers of a size class, which a byte sampler would take millions of objects to.
//
// While a class is searched, its common sites have routes, and any other call that no pool takes
// is an unrouted caller. Unrouted callers are sampled apart from the rest, as densely as makes
// about one sample in 2,000 of the class's allocations. Each draw is made at a known interval, so
// estimates stay unbiased.
#pragma once

#include "sites/sampler.h"

namespace oakum::sites {

// One thread's, for one size class. Zeroed memory has never searched.
class RareSiteSampler {
 public:
  constexpr RareSiteSampler() = default;

  // Each epoch of a search has a number other than 0. A thread gives up on one in which unrouted
  // callers are too many to be rare, or never come.
  bool takes_part_in(uint8_t epoch) {
    if (epoch != epoch_) *this = RareSiteSampler(epoch);
    return passed_ < kPatience * (samples_ + 1) && sparseness_ <= kMostSparseness;
  }

  void pass() { ++passed_; }

  // For an unrouted caller: the interval at which it was drawn to be a sample, or 0.
  size_t draw(Sampler& sampler, size_t slot_bytes) {
    const size_t interval = (slot_bytes << sparseness_) / 16;
    ++passed_;
    if (sampler.draw_gap(slot_bytes, interval) != 0) return 0;
    if (++samples_ < kBatch) return interval;
    if (passed_ < kBatch * 1024) ++sparseness_;
    if (passed_ > kBatch * 4096 && sparseness_ != 0) --sparseness_;
    passed_ = samples_ = 0;
    return interval;
  }

 private:
  static constexpr uint32_t kBatch = 8;  // a single gap is too noisy to steer by
  static constexpr uint32_t kPatience = 1 << 18;
  static constexpr uint8_t kMostSparseness = 10;  // one unrouted caller in 64

  explicit RareSiteSampler(uint8_t epoch) : epoch_(epoch) {}

  uint32_t passed_ = 0;  // allocations in this batch
  uint8_t samples_ = 0;
  uint8_t sparseness_ = 0;
  uint8_t epoch_ = 0;
};

}  // namespace oakum::sites
