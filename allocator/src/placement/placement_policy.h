// Which sites to pack by lifetime, and which size classes to search for such sites.
//
// Either puts every allocation of the size class on the slow path. That is worth it only for a
// rare, long-lived site amid short-lived traffic, whose objects would each keep a span from being
// freed.
#pragma once

#include "sites/site.h"

namespace oakum::policy {

// What is remembered about a site.
struct Placement {
  enum class Role : uint8_t { kNone, kPacked, kFillsGaps };

  uint64_t allocated_objects;  // at the last review
  Millis barred_until;
  // Since it was last packed.
  uint64_t object_seconds;
  uint64_t freed_before;
  float per_second;
  uint8_t rounds_idle;
  uint8_t rounds_active;
  uint8_t times_barred;
  Role role;
};

constexpr uint64_t kSwingBytes = kEager ? 256 * kKiB : 8 * kMiB;
constexpr Millis kSwingMattersFor = 600 * kSecond;
constexpr Millis kMovingFor = 10 * kSecond;
// The slow path then takes about a hundredth of a core.
constexpr float kCheapTrafficPerSecond = 1'000'000;
constexpr Millis kLongLife = kEager ? 10 : kSecond;
constexpr uint8_t kIdleRounds = 60;
constexpr uint64_t kFreesToJudgeBy = 16;
constexpr Millis kShortestSearch = 2 * kSecond;
constexpr Millis kLongestSearch = 300 * kSecond;
constexpr uint64_t kMostSearchedAllocations = 500'000'000;

// What is remembered about a size class. Zeroed memory is one that nothing has happened to.
struct ClassHistory {
  uint64_t live_bytes;
  uint64_t high_bytes;  // fades
  Millis swings_until;
  Millis moves_until;
  bool fragmented;
  bool searching;
  uint8_t times_searched;
  Millis searching_since;
  uint64_t searched_allocations;
  Millis search_again_at;

  bool has_stranded(Millis now) const { return fragmented || now < swings_until; }
};

// Called about once a second.
inline void note_size(ClassHistory& history, uint64_t live_bytes, uint64_t hole_bytes, Millis now) {
  const uint64_t change = max(live_bytes, history.live_bytes) - min(live_bytes, history.live_bytes);
  if (change >= max(kSwingBytes / 2, live_bytes / 32)) history.moves_until = now + kMovingFor;
  history.live_bytes = live_bytes;
  history.high_bytes = max(live_bytes, history.high_bytes - history.high_bytes / 64);
  if (history.high_bytes - live_bytes >= max(kSwingBytes, history.high_bytes / 4)) {
    history.swings_until = now + kSwingMattersFor;
    history.high_bytes = live_bytes;
  }
  history.fragmented = hole_bytes >= max(kSwingBytes / 2, live_bytes / 2);
}

// Unless the samples say otherwise, a site's objects live at least as long as its class begins.
inline Millis life_of(const sites::Lifetimes& site) {
  Millis least = 0;
  for (uint32_t step = 1; !site.mostly_dead && step < static_cast<uint32_t>(site.expected());
       ++step) {
    least = max<Millis>(10 * least, 10);
  }
  return max(least, static_cast<Millis>(site.mean_age));
}

inline bool life_is_known(const sites::Lifetimes& site) {
  return site.mostly_dead || site.expected() != abi::Lifetime::kUnknown;
}

inline abi::Lifetime class_to_pack_by(const sites::Lifetimes& site) {
  if (site.measured != abi::Lifetime::kUnknown) return site.measured;
  return max(static_cast<abi::Lifetime>(sites::band_of(life_of(site)) + 1),
             site.mostly_dead ? abi::Lifetime::kUnknown : site.predicted);
}

// A size class's allocations of late, by how long they live.
class Traffic {
 public:
  static constexpr Millis kNotKnown = ~Millis{0} / 2;

  void add(const sites::Lifetimes& site, float per_second) {
    per_second_ += per_second;
    const size_t doublings = 64 - __builtin_clzll(life_of(site) | 1);
    if (life_is_known(site) && doublings < kSteps) by_life_[doublings] += per_second;
  }

  float per_second() const { return per_second_; }

  // A power of two that half of the objects do not reach.
  Millis typical_life() const {
    float shorter = 0;
    for (size_t step = 0; step < kSteps; ++step) {
      if ((shorter += by_life_[step]) > per_second_ / 2) return Millis{1} << step;
    }
    return kNotKnown;
  }

 private:
  static constexpr size_t kSteps = 20;

  float per_second_ = 0;
  float by_life_[kSteps] = {};
};

// A class that is busy and at rest strands too little for what its slow path would cost.
inline bool has_gain(const ClassHistory& history, const Traffic& traffic, Millis now) {
  return history.has_stranded(now) &&
         (traffic.per_second() <= kCheapTrafficPerSecond || now < history.moves_until);
}

// Called about once a second, for as long as the site's size class is of interest.
inline void note_pace(Placement& site, uint64_t allocated_objects, Millis elapsed) {
  const uint64_t lately = excess(allocated_objects, site.allocated_objects);
  site.allocated_objects = allocated_objects;
  const float per_second = static_cast<float>(lately * kSecond) / static_cast<float>(elapsed);
  site.per_second += (per_second - site.per_second) / 4;
  site.rounds_idle = lately != 0 ? 0 : min<int>(site.rounds_idle + 1, kIdleRounds);
  if (lately != 0) site.rounds_active = min(site.rounds_active + 1, 2);
  if (site.rounds_idle == kIdleRounds) site.rounds_active = 0;
}

inline bool is_common(const Placement& site, const Traffic& traffic) {
  return site.per_second > traffic.per_second() / 8;
}

struct PlacementFacts {
  bool is_large;
  bool class_has_gain;
  bool has_gaps_to_fill;  // in pages of longer classes than the site's
  // Of its placed objects.
  uint64_t live_objects;
  uint64_t freed_objects;
};

// A pool has one lock, and a new large object in it is faulted in afresh.
inline bool is_busy(const Placement& site, const PlacementFacts& facts) {
  return site.per_second > (facts.is_large ? 1000.0F : 50'000.0F);
}

// It would be placed if it turned out to live long. One that allocated only once, as many do at the
// start, has nothing more to place.
inline bool is_eligible(const Placement& site, const PlacementFacts& facts, const Traffic& traffic,
                        Millis now) {
  constexpr float kRarest = 1 << 17;
  return site.rounds_active == 2 && now >= site.barred_until && !is_busy(site, facts) &&
         !is_common(site, traffic) && site.per_second * kRarest >= traffic.per_second();
}

// By Little's law, from the pool's exact counts, since a rare site's samples are slow to tell.
inline bool proves_wrong(Placement& site, const PlacementFacts& facts, const Traffic& traffic) {
  site.object_seconds += facts.live_objects;
  const uint64_t freed = excess(facts.freed_objects, site.freed_before);
  const Millis typical = traffic.typical_life();
  const Millis least = max(kLongLife / 2, typical != Traffic::kNotKnown ? typical : 0);
  return freed >= kFreesToJudgeBy && site.object_seconds * kSecond / freed < least;
}

// Called about once a second, after note_pace().
inline void review_role(Placement& site, const sites::Lifetimes& lifetimes,
                        const PlacementFacts& facts, const Traffic& traffic, Millis now) {
  using Role = Placement::Role;
  const bool in_use = facts.class_has_gain && site.rounds_active == 2;
  if (site.role == Role::kPacked) {
    if (is_busy(site, facts) || proves_wrong(site, facts, traffic)) {
      site.barred_until = now + (60 * kSecond << site.times_barred);
      site.times_barred = min(site.times_barred + 1, 10);
    } else if (in_use) {
      return;
    }
    site.role = Role::kNone;
  } else if (in_use && is_eligible(site, facts, traffic, now) &&
             life_of(lifetimes) >= max(kLongLife, 2 * traffic.typical_life())) {
    site.role = Role::kPacked;
    site.object_seconds = 0;
    site.freed_before = facts.freed_objects;
  } else {
    const bool fills = in_use && facts.is_large && facts.has_gaps_to_fill &&
                       life_is_known(lifetimes) && !is_busy(site, facts);
    site.role = fills ? Role::kFillsGaps : Role::kNone;
  }
}

// At a sample. One site is taking most of the heap's new memory, and whatever else of its size is
// allocated meanwhile will be spread thinly through it.
inline bool is_flooding(uint64_t site_live_bytes, uint64_t heap_bytes) {
  return site_live_bytes >= max(kSwingBytes, heap_bytes / 2);
}

// A rare site that allocated lately, and whose fate is open.
inline bool is_candidate(const Placement& site, const sites::Lifetimes& lifetimes,
                         const Traffic& traffic, Millis now) {
  const bool active = site.rounds_active == 2 || (site.rounds_active == 1 && site.rounds_idle < 10);
  return active && site.role == Placement::Role::kNone && now >= site.barred_until &&
         !lifetimes.mostly_dead && !is_common(site, traffic);
}

inline bool start_search(ClassHistory& history, Millis now) {
  if (history.searching || now < history.search_again_at) return false;
  history.searching = true;
  history.searching_since = now;
  history.searched_allocations = 0;
  return true;
}

// Called about once a second. The search goes on while it has a candidate, which takes a swing or
// two to judge. Each rest is twice the last.
inline void review_search(ClassHistory& history, const Traffic& traffic, bool has_candidate,
                          Millis now) {
  history.searched_allocations += static_cast<uint64_t>(traffic.per_second());
  const bool promising = has_candidate && (history.fragmented || now < history.moves_until) &&
                         history.searched_allocations < kMostSearchedAllocations;
  if (!history.searching ||
      now < history.searching_since + (promising ? kLongestSearch : kShortestSearch)) {
    return;
  }
  history.searching = false;
  history.search_again_at = now + (16 * kSecond << history.times_searched);
  history.times_searched = min(history.times_searched + 1, 6);
}

}  // namespace oakum::policy
