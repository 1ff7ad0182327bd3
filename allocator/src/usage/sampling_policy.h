// Which samples become sampled objects, and how often each is looked at.
#pragma once

#include "service/cpu_budget.h"

namespace oakum::policy::sampled_objects {

constexpr uint64_t kMillisecondNs = 1'000'000;
constexpr uint64_t kSecondNs = 1000 * kMillisecondNs;

constexpr size_t kMost = 256;
constexpr uint64_t kShortestLookNs = 20 * kMillisecondNs;
// From this size on, a sampled object's cost is in its pages, which the heap would have recycled.
constexpr size_t kBulkyBytes = 256 * kKiB;

// Unit costs on a virtual machine, where they are several times those on bare metal.
constexpr int64_t kSampleNs = 3'000;
constexpr int64_t kTakeNs = 30'000;
constexpr int64_t kFreshPageNs = 7'000;
constexpr int64_t kSetBitNs = 300;  // for the processor, at the next access to a page
constexpr int64_t kLookPerPageNs = 200 + kSetBitNs;

struct Budget {
  CpuBudget<10> sampling;  // beyond the usual, for a usage file
  CpuBudget<10> taking;
  CpuBudget<7> pages;
  CpuBudget<13> looking;
};

// An idle process counts as using half a core, or nothing in it would be looked at. One
// that is being profiled counts as using a whole one.
constexpr uint64_t chargeable_ns(uint64_t cpu_ns, uint64_t wall_ns, bool is_profiled) {
  return max(cpu_ns, is_profiled ? wall_ns : wall_ns / 2);
}

// A small sampled object takes a whole page, so a small heap gets fewer.
constexpr size_t places_for(uint64_t heap_bytes) {
  return clamp<size_t>(heap_bytes / (256 * kKiB), 96, kMost);
}

struct Candidate {
  size_t bytes;
  bool is_fresh;  // its pages would have to be faulted in anyway
  uint64_t heap_bytes;
  size_t places;
  size_t places_used;
  bool memory_is_short;
  bool log_is_full;
  // Of its site. Bytes include those that this sample stands for.
  uint64_t live_bytes;
  uint64_t allocated_bytes;
  uint64_t unrepresented_bytes;  // allocated since its last sampled object
  uint64_t since_last_ns;
  uint32_t taken;
  uint32_t freed;
  uint32_t held;
  bool is_growing;
};

// A site that keeps its sampled objects gets them ever further apart, so that places last for as
// long as it grows. One that grows though few of its objects last gets many, until some do.
inline bool is_due(const Candidate& candidate) {
  if (candidate.held >= 16 && candidate.freed < candidate.held) {
    return candidate.unrepresented_bytes >= candidate.allocated_bytes / 5;
  }
  return candidate.unrepresented_bytes >= candidate.allocated_bytes / 12 ||
         candidate.since_last_ns >= kSecondNs || (candidate.is_growing && candidate.held < 4);
}

// A sampled object cannot be moved, so it keeps its place for life. The fewer are free, and the
// more a site holds, the larger the site must be. One whose sampled objects die can always have
// one.
inline bool deserves_place(const Candidate& candidate) {
  const size_t free = excess(candidate.places, candidate.places_used);
  if (free == 0) return false;
  if (candidate.held == 0 && (candidate.freed != 0 || 4 * free > 3 * candidate.places)) return true;
  const uint64_t rank = candidate.held + 1;
  return candidate.live_bytes * 3 * free >= candidate.heap_bytes * rank * (rank + 7) / 8;
}

// Nothing here depends on what will become of the object, so a sampled object stands for all that
// its site allocated since the one before without bias.
inline bool should_take(const Candidate& candidate, const Budget& budget) {
  if (!is_due(candidate) || !deserves_place(candidate)) return false;
  const bool is_bulky = candidate.bytes >= kBulkyBytes;
  if (is_bulky && candidate.memory_is_short) return false;
  if (is_bulky && !candidate.is_fresh && budget.pages.left_ns() <= 0) return false;
  // A sampled object is paid for when it is freed. Those that stay are few, since places are.
  if (candidate.freed == 0 && (candidate.taken != 0 || !candidate.log_is_full)) return true;
  if (is_bulky) return budget.pages.left_ns() > 0;
  // Sites that have had few may dig deeper, so those that churn cannot starve the rest.
  constexpr int64_t kStepNs = kMillisecondNs / 4;
  return budget.taking.left_ns() > (min<int64_t>(candidate.freed, 12) - 8) * kStepNs;
}

// No one sampled object may cost more than a thousandth of a core.
constexpr uint64_t look_interval_ns(uint64_t age_ns, size_t pages) {
  return max<uint64_t>(clamp(age_ns / 8, kShortestLookNs, 8 * kSecondNs),
                       pages * kLookPerPageNs * 1000);
}

}  // namespace oakum::policy::sampled_objects
