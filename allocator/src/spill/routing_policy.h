// Which sites are growing, and so belong in the watched heap.
#pragma once

#include "sites/site.h"

namespace oakum::policy {

constexpr uint64_t kRouteFromHeapBytes = kEager ? 0 : 8 * kMiB;
constexpr uint64_t kGrowthBytes = kEager ? kKiB : 64 * kKiB;
constexpr uint32_t kNewPeaks = kEager ? 2 : 4;
constexpr Millis kSettleAfter = 5 * kSecond;
constexpr uint64_t kChurnAllocations = 32768;
constexpr uint64_t kChurnPerSecond = 20'000;
constexpr Millis kForgetPeakAfter = 60 * kSecond;
constexpr Millis kMatureAfter = 5 * kSecond;
constexpr uint64_t kMostPatientBytes = kEager ? 0 : 32 * kMiB;

// Every site grows when it is new, and routing them all would slow each program's start. So a new
// site waits until the heap is this large. If it leaks, what it has by then is left to adoption.
constexpr uint64_t patient_heap_bytes(uint64_t target_bytes, uint64_t usage_bytes) {
  if (target_bytes == 0) return kMostPatientBytes;
  return min(excess(target_bytes, usage_bytes) / 8, kMostPatientBytes);
}

struct SampleFacts {
  uint64_t site_live_bytes;   // with the new sample
  uint64_t site_error_bytes;  // one standard deviation of that
  uint64_t object_bytes;
  uint64_t heap_bytes;
  uint64_t heap_live_bytes;  // far less, where many threads each hold a nearly empty span per class
  uint64_t patient_heap_bytes;
  double site_live_objects;  // without the new sample
  bool is_regrown_buffer;
  bool site_has_freed;
  bool heap_is_surging;  // the fast heap is growing by megabytes a second
};

// A few growing buffers can wait longer, with room to spare: routing moves a buffer whole.
inline bool can_wait(const SampleFacts& facts) {
  return min(facts.heap_bytes, facts.heap_live_bytes) < facts.patient_heap_bytes ||
         (facts.is_regrown_buffer && facts.site_live_objects < kNewPeaks &&
          facts.patient_heap_bytes == kMostPatientBytes &&
          facts.site_live_bytes < 4 * kMostPatientBytes);
}

// A steady site's estimate sets ever fewer records, while a leak's sets one with each sample.
inline void note_sample(sites::Growth& growth, const SampleFacts& facts, Millis now) {
  if (facts.site_live_bytes <= growth.peak_bytes) return;
  growth.peak_bytes = facts.site_live_bytes;
  growth.peaked_at = now;
  ++growth.new_peaks;
  if (facts.heap_bytes < kRouteFromHeapBytes || (!growth.mature && can_wait(facts))) return;
  // Many sites that each lose four large objects before they are found would lose too much.
  const bool cannot_wait = facts.heap_is_surging && !facts.site_has_freed &&
                           facts.object_bytes >= 64 * kKiB && facts.object_bytes <= 4 * kMiB;
  // Routing a site that churns is dear, so with room to spare its rise must be more than chance.
  const bool needs_proof =
      growth.churning && facts.patient_heap_bytes == kMostPatientBytes && !kEager;
  const uint64_t least_rise =
      max(kGrowthBytes, needs_proof ? min(3 * facts.site_error_bytes, kMostPatientBytes / 2) : 0);
  growth.growing |= cannot_wait || (growth.new_peaks >= kNewPeaks &&
                                    growth.peak_bytes >= growth.settled_bytes + least_rise);
}

// Called about once a second. From here on, a site that was not routed is judged by further growth.
inline void review_age(sites::Growth& growth, Millis age) {
  if (growth.mature || age < kMatureAfter) return;
  growth.mature = true;
  if (growth.growing || growth.new_peaks < kNewPeaks) return;
  growth.settled_bytes = growth.peak_bytes;
  growth.new_peaks = 0;
}

inline void settle(sites::Growth& growth, Millis now) {
  growth.settled_bytes = growth.peak_bytes;
  growth.peaked_at = now;
  growth.new_peaks = 0;
  ++growth.times_settled;
  growth.growing = false;
  growth.mature = true;
}

// Called at each sample of a growing site. One that only replaces its objects need not wait out
// kSettleAfter, which at millions of allocations a second would be slow.
inline void note_churn(sites::Growth& growth, uint64_t allocations_since_peak, uint64_t live_bytes,
                       Millis now) {
  if (allocations_since_peak < kChurnAllocations << min(2 * growth.times_settled, 20U)) return;
  growth.peak_bytes = max(growth.peak_bytes, live_bytes);
  growth.churning = true;
  settle(growth, now);
}

// Called about once a second, with the site's estimates. A site churns if it allocates often
// enough for routing to cost something, and would soon replace all that it holds.
inline void review_pace(sites::Growth& growth, uint64_t allocated_objects, uint64_t live_objects) {
  const uint64_t lately = excess(allocated_objects, growth.allocated_objects);
  growth.allocated_objects = allocated_objects;
  growth.churning = lately >= max(kChurnPerSecond, live_objects / 2);
}

// Called about once a second. A site that had to be routed again is given twice as long to show
// growth, so a slow leak ends up routed for good.
inline void review(sites::Growth& growth, uint64_t live_bytes, Millis now) {
  const Millis since_peak = excess(now, growth.peaked_at);
  if (growth.growing && live_bytes >= growth.peak_bytes + kGrowthBytes / 16) {
    growth.peak_bytes = live_bytes;
    growth.peaked_at = now;
  } else if (growth.growing && since_peak >= kSettleAfter << min(growth.times_settled, 9U)) {
    settle(growth, now);
  } else if (!growth.growing && live_bytes >= growth.peak_bytes / 2) {
    growth.peaked_at = now;
  } else if (live_bytes < growth.peak_bytes / 2 && since_peak >= kForgetPeakAfter) {
    // It has stayed low. Otherwise a leak could grow unseen up to the height of an old burst.
    growth.peak_bytes = growth.settled_bytes = live_bytes;
    growth.peaked_at = now;
    growth.new_peaks = 0;
  }
}

// Such a site's objects need new pages anyway, so giving them all new ones costs little more.
inline bool keeps_its_objects(const sites::Growth& growth, const sites::Sampled& sampled) {
  return growth.growing && growth.mature && sampled.live_objects >= sampled.allocated_objects / 4;
}

struct PoolFacts {
  uint64_t live_bytes;
  uint64_t resident_hole_bytes;
  bool memory_is_short;
};

// A site that has settled still refills its holes, which nothing else can use. If it churns, it
// rather moves to the fast heap, and its spans empty.
inline bool should_route(const sites::Growth& growth, const PoolFacts& pool) {
  if (growth.growing) return true;
  if (pool.resident_hole_bytes < 4 * kGrowthBytes) return false;
  return pool.memory_is_short ||
         (!growth.churning && pool.resident_hole_bytes >= pool.live_bytes / 64);
}

}  // namespace oakum::policy
