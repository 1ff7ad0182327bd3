// A heap that bypasses malloc. Once it grows, its runtime's own sampler is started, and a census of
// the samples makes sites like any other, but for being never moved.
#pragma once

#include "runtimes/heap_watch_policy.h"
#include "runtimes/runtime.h"
#include "service/cpu_budget.h"

namespace oakum::runtimes {

constexpr size_t kHeapSampleBytes = kEager ? 256 * kKiB / 100 : 256 * kKiB;

// Needs sites::lock. Null if the walk found no line, or nothing can be counted now.
sites::Site* managed_site_of(const LineWalk& walk);

// For one of the program's threads, outside malloc. A process has at most one.
class HeapWatch {
 public:
  // See HeapWatchPolicy.
  void note_level(uint64_t bytes);
  void note_whole_collection();
  bool should_collect();

  // Whether the sampler should run now. The caller reports what it then does.
  bool wants_sampler() const;
  void note_sampler_started();
  void note_sampler_stopped();
  bool is_sampling() const { return is_sampling_; }

  // `census` calls begin_census(), then count() for each live sample, and finish_census().
  template <typename Census>
  void take_census_if_due(Census census) {
    constexpr uint64_t kPartsOfACore = kEager ? 10 : 250;
    const Millis now = os::monotonic_ms();
    if (now >= census_at_) census_at_ = now + max(kSecond / 2, rest_after(kPartsOfACore, census));
  }

  // Samples are numbered in the order of their birth.
  void begin_census(uint64_t newest_sample);
  // Needs sites::lock.
  void count(const sites::Site& site, uint64_t sample, double bytes, double objects) const;
  void finish_census(size_t interval_bytes) const;

 private:
  struct Mark {
    uint64_t sample;  // the newest at that time
    Millis at;
  };

  HeapWatchPolicy policy_;
  uint64_t collections_ = 0;
  bool is_sampling_ = false;
  bool has_collected_ = false;  // since settled_ was set
  Millis census_at_ = 0;
  Mark last_ = {};  // of the last census, and of the one before
  Mark before_last_ = {};
  Mark settled_ = {};
  Mark settled_before_ = {};  // empty until there have been two collections
};

// The keeper's part.
void start_heap_watch();
void review_heap_watch(const Context& context);

}  // namespace oakum::runtimes
