// Which allocations to sample.
//
// Think of points scattered at random over all allocated bytes, one in every `interval` on average.
// An object of s bytes is sampled if a point hits it, which has probability p = 1 -
// e^(-s/interval). Counting it as s/p bytes makes the sum over live samples an unbiased estimate of
// live bytes, with variance (s/p)(s/p - s) for each. The gaps are memoryless, so the interval can
// change at any time.
#pragma once

#include "base/basics.h"

namespace oakum::sites {

#ifdef OAKUM_DENSE
constexpr size_t kSparseIntervalBytes = 5 * kKiB;
#else
constexpr size_t kSparseIntervalBytes = kEager ? 32 * kKiB : 512 * kKiB;
#endif
constexpr size_t kDensestIntervalBytes = kEager ? 2 * kKiB : 8 * kKiB;

// What leaks before its site is found can never be spilled, so sampling is dense while the heap
// takes new memory. A large heap can afford more, which also bounds the number of live samples.
constexpr size_t dense_interval_for(size_t heap_bytes) {
  return clamp(heap_bytes / 16384, kDensestIntervalBytes, kSparseIntervalBytes);
}

// A heap that grows fast gives plenty of samples at any interval, and would pay for dense ones with
// a twentieth of its time. So each sample adds to a debt that widens the interval, and the keeper
// forgives this much of it a second. A slow leak stays within that.
constexpr uint32_t kDenseSamplesPerSecond = 2048;

// So that a start-up, which is most of a short run, gets few dense samples. The keeper's first
// round forgives one second's worth at once.
constexpr uint32_t kDebtAtStart = kEager ? 0 : 2 * kDenseSamplesPerSecond + 512;

constexpr size_t widen_for_debt(size_t interval, uint32_t debt) {
  return interval << min<uint64_t>(excess(debt, kDenseSamplesPerSecond) / 256, 8);
}

// Samples of objects that die at once teach nothing more, yet cost a busy service 1% of its time.
// After a run of them, one thread's size class is sampled more thinly. Growth or a lasting object
// ends that, and the next run must be longer: a slow leak among such objects soon ends it for good.
class Thinning {
 public:
  static constexpr Millis kLongestFleetingLife = kSecond;

  size_t widen(size_t interval) const { return is_on() ? 4 * interval : interval; }

  void note_fleeting_sample() { run_ += is_on() ? 0 : 1; }
  void end() {
    setbacks_ += is_on() && setbacks_ < kMostSetbacks ? 1 : 0;
    run_ = 0;
  }

 private:
  static constexpr uint32_t kFirstRun = 32;
  static constexpr uint32_t kMostSetbacks = 10;

  bool is_on() const { return run_ >= kFirstRun << 2 * setbacks_; }

  uint32_t run_ : 28 = 0;
  uint32_t setbacks_ : 4 = 0;
};

inline double hit_probability(size_t bytes, size_t interval) {
  const double x = static_cast<double>(bytes) / static_cast<double>(interval);
  if (x > 16) return 1;
  // A short series for e^(-x/256), squared eight times.
  const double y = x / 256;
  double miss = 1 - y * (1 - y / 2 * (1 - y / 3 * (1 - y / 4)));
  for (int i = 0; i < 8; ++i) miss *= miss;
  return 1 - miss;
}

class Sampler {
 public:
  void seed(uint64_t seed) { state_ = seed; }

  // How many objects of this size to pass over before the next sample.
  int32_t draw_gap(size_t bytes, size_t interval) {
    return static_cast<int32_t>(exponential() * static_cast<double>(interval) /
                                static_cast<double>(bytes));
  }

 private:
  // -ln(u) for uniform u = m * 2^-e with m in [1, 2), where ln m = 2 atanh((m - 1) / (m + 1)).
  double exponential() {
    const uint64_t bits = mix_bits(state_ += 0x9e37'79b9'7f4a'7c15) | 1;
    const int zeroes = __builtin_clzll(bits);
    const double m = static_cast<double>((bits << zeroes) >> 11) * 0x1p-52;
    const double z = (m - 1) / (m + 1);
    const double log_m = 2 * z * (1 + z * z * (1.0 / 3 + z * z * (1.0 / 5 + z * z / 7)));
    return (zeroes + 1) * 0.6931471805599453 - log_m;
  }

  uint64_t state_ = 0;
};

}  // namespace oakum::sites
