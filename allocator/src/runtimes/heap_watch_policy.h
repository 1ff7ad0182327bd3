// When a runtime's own heap is sampled, and when its collector is asked to look at all of it.
//
// The level is what is in use just after a collection. That includes old garbage, so only a
// collection of the whole heap shows what is really kept.
#pragma once

#include "base/basics.h"

namespace oakum::runtimes {

class HeapWatchPolicy {
 public:
  void note_level(Millis now, uint64_t bytes) {
    level_ = bytes;
    lowest_ = min(lowest_, bytes);
    kept_ = min(kept_, bytes);
    lately_highest_ = max(lately_highest_, bytes);
    if (base_ == 0 || now - rose_at_ > kPatience) {
      base_ = peak_ = lately_highest_;
      rises_ = 0;
      is_growing_ = false;
    } else if (bytes >= peak_ + max(kLeastStepBytes, peak_ / 256)) {
      peak_ = bytes;
      ++rises_;
    } else {
      return;
    }
    rose_at_ = now;
    lately_highest_ = bytes;
    // One rise is a load.
    is_growing_ |= rises_ >= 2 && peak_ >= base_ + max(kLeastGrowthBytes, base_ / 8);
  }

  bool is_growing() const { return is_growing_ || kEager; }

  void note_sampler_start(Millis now) {
    lowest_ = kept_ = level_;
    collected_at_ = now;
    collections_ = 0;
    wait_ = kFirstWait;
  }

  // The level that follows it comes next.
  void note_whole_collection(Millis now) {
    kept_ = UINT64_MAX;
    collected_at_ = now;
    if (collections_ != 0 && now - counted_at_ < kFirstWait / 2) return;  // one has several pauses
    counted_at_ = now;
    ++collections_;
  }

  // A leak makes such collections rare. Two tell it from a cache, and more keep its rate true. The
  // wait doubles, so a day has at most fifteen, and none while the program's own come sooner.
  bool should_collect(Millis now) {
    const bool has_risen = excess(level_, kept_) >= max(2 * kLeastStepBytes, level_ / 32);
    if (now - collected_at_ < wait_ || (collections_ >= 2 && !has_risen && !kEager)) return false;
    collected_at_ = now;
    wait_ *= kEager ? 1 : 2;
    return true;
  }

  // A full cache seems to grow while sampled objects replace those from before the sampler. So no
  // site is believed to have gained much more than the heap has.
  uint64_t most_site_bytes() const { return collections_ != 0 ? 2 * excess(kept_, lowest_) : 0; }

 private:
  static constexpr uint64_t kLeastStepBytes = kMiB;
  static constexpr uint64_t kLeastGrowthBytes = 6 * kMiB;
  static constexpr Millis kPatience = 3600 * kSecond;
  static constexpr Millis kFirstWait = kEager ? kSecond : 4 * kSecond;

  uint64_t level_ = 0;
  uint64_t base_ = 0;
  uint64_t peak_ = 0;
  uint64_t lately_highest_ = 0;  // since rose_at_
  Millis rose_at_ = 0;
  uint32_t rises_ = 0;
  bool is_growing_ = false;

  // Since the sampler started.
  uint64_t lowest_ = 0;
  uint64_t kept_ = 0;  // the lowest level since the last whole collection, which may free in steps
  Millis collected_at_ = 0;
  Millis counted_at_ = 0;
  Millis wait_ = 0;
  uint32_t collections_ = 0;
};

// What a site is said to hold, of its samples that are still there.
//
// A sample is settled once it has outlived a whole collection. The others may be garbage, so they
// count only as far as the site's settled bytes grew between the last two.
struct Survivors {
  // At a whole collection.
  void age() {
    earlier_bytes = settled_bytes;
    earlier_counted_bytes = counted_bytes;
    counted_bytes = 0;
  }

  // At each census. `outlasting_bytes` of the settled ones were settled by the collection before
  // the last too. A cache may hold more at one collection than at another, but nothing for long.
  void count(double bytes, double outlasting_bytes, double most_bytes) {
    const bool turns_over = outlasting_bytes < earlier_counted_bytes / 4;
    counted_bytes = max(counted_bytes, bytes);
    settled_bytes = min(bytes, turns_over ? min(most_bytes, earlier_bytes) : most_bytes);
  }

  double live_bytes(double unsettled_bytes, size_t interval_bytes, Millis between,
                    Millis since) const {
    constexpr double kSamplingError = 1.2;
    // Any busy site may have a few samples in use at a collection, and garbage to seem to go on
    // with.
    const auto least_gain = static_cast<double>(6 * interval_bytes);
    if (between == 0 || settled_bytes <= earlier_bytes + least_gain) return settled_bytes;
    const double expected =
        (settled_bytes - earlier_bytes) * static_cast<double>(since) / static_cast<double>(between);
    return settled_bytes + min(unsettled_bytes, kSamplingError * expected);
  }

  double earlier_bytes;  // settled, by the collection before the last
  double settled_bytes;
  // The same two at their highest, as counted and not as far as believed.
  double earlier_counted_bytes = 0;
  double counted_bytes = 0;
};

}  // namespace oakum::runtimes
