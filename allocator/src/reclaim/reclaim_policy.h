// Which unreachable objects may be freed, and which sites are routed so that theirs can be.
//
// A scan cannot see a pointer that is encoded or kept outside the process. So an object must also
// be stale and old, and its site must have gone on growing long after it was allocated.
#pragma once

#include "sites/site.h"

namespace oakum::policy {

// What is remembered about a site.
struct Losses {
  enum class Standing : uint8_t { kClear, kOnTrial, kLeaking };

  uint64_t reclaimed_bytes;
  uint64_t unreachable_bytes;  // in its pool, at the last scan
  // The most that a scan has found: in its pool, with what was reclaimed, and among its samples.
  uint64_t lost_bytes;
  uint64_t sampled_lost_bytes;
  // Its growth, in steps. It has gained a whole step since `grew_after`, which is 0 until then.
  uint64_t step_bytes;
  Millis stepped_at;
  Millis grew_after;
  uint64_t draining_bytes;  // reachable, in the spans that this verdict has set to drain
  uint64_t allocations;     // at the last scan
  double allocations_per_scan;
  // When its trial began, or it last lost an object.
  Millis pinned_at;
  uint64_t allocations_at_pin;
  Standing standing;
  uint8_t acquittals;

  // It stays routed, whatever the routing policy says.
  bool is_pinned() const { return standing != Standing::kClear; }
};

constexpr uint64_t kLeastStepBytes = kEager ? kKiB : 16 * kKiB;
constexpr uint64_t kLeastStepObjects = 16;
constexpr uint64_t kScanAfterGrowthBytes = 256 * kKiB;
constexpr uint64_t kHurryFromBytes = 16 * kMiB;
constexpr uint64_t kTrialPriceBytes = kEager ? kKiB : 16 * kKiB;
constexpr uint64_t kTrialAllocations = 65536;
constexpr Millis kLongestTrial = 600 * kSecond;
constexpr uint8_t kMostAcquittals = 5;
constexpr uint64_t kDrainFromBytes = 128 * kKiB;
constexpr uint64_t kChainStepBytes = 256 * kKiB;

// Called about once a second. What was reclaimed counts, or a site would stop looking as if it
// grew once reclaim kept it flat.
inline void note_site_size(Losses& losses, uint64_t live_bytes, uint64_t object_bytes, Millis now) {
  const uint64_t gross_bytes = live_bytes + losses.reclaimed_bytes;
  const uint64_t step =
      max(min(kLeastStepBytes, kLeastStepObjects * object_bytes), losses.unreachable_bytes / 16);
  if (losses.stepped_at != 0 && gross_bytes < losses.step_bytes + step) return;
  losses.grew_after = losses.stepped_at;
  losses.stepped_at = now;
  losses.step_bytes = gross_bytes;
}

inline void forget_reclaimed(Losses& losses) {
  losses.step_bytes = excess(losses.step_bytes, losses.reclaimed_bytes);
  losses.lost_bytes = excess(losses.lost_bytes, losses.reclaimed_bytes);
  losses.reclaimed_bytes = 0;
}

struct SpanAge {
  Millis since_last_allocation;
  bool is_stale;  // all of it
};

// A data set that was loaded and then left alone never qualifies, however cold it gets.
inline bool is_eligible(const SpanAge& span, const Losses& site, Millis stale_after, Millis now) {
  return span.is_stale && site.grew_after != 0 &&
         span.since_last_allocation >= now - site.grew_after + stale_after;
}

constexpr uint64_t most_hole_bytes(uint64_t pool_live_bytes) {
  return max(4 * kDrainFromBytes, pool_live_bytes / 4);
}

// A lost object points to slots that were in use beside it, and in the end each slot holds an
// object that was lost later. One stray word can so keep all that will ever be lost. The chain ends
// if all leaking sites move to new spans at once, which they do when ever more of their stale bytes
// are kept. `level` is how many were, at their least since the last time. The step is constant,
// since each stray word keeps what was lost in one.
inline bool should_start_afresh(uint64_t& level, uint64_t kept_bytes) {
  const bool has_risen = kept_bytes >= level + kChainStepBytes;
  level = has_risen ? kept_bytes : min(level, kept_bytes);
  return has_risen;
}

struct RefillFacts {
  uint64_t slots;
  uint64_t unreachable_objects;
  bool holds_more_than_itself;  // in lost objects elsewhere, which only its own keep from reclaim
  bool is_open;
  bool is_anonymous;  // in part, so it will never be seen to be stale
  uint64_t pool_live_bytes;
  uint64_t pool_hole_bytes;  // with those that spans which are about to drain will have
  uint64_t pool_unreachable_bytes;
};

// Lost objects cannot go stale beside busy ones. So a span that has gathered enough of them takes
// no new objects, unless too much of its pool stands empty already. The open one is left to fill
// up, unless it holds more than itself: a lost 24-byte header may point to a lost buffer.
inline heap::WatchedSpan::Refill refill_for(heap::WatchedSpan::Refill present,
                                            const RefillFacts& facts) {
  using Refill = heap::WatchedSpan::Refill;
  if (facts.unreachable_objects == 0) return Refill::kAsUsual;
  if (facts.is_anonymous) return Refill::kEvenIfPrivate;
  const bool has_gathered = !facts.is_open && 8 * facts.unreachable_objects >= facts.slots &&
                            facts.pool_unreachable_bytes >= kDrainFromBytes;
  const bool should_drain = (has_gathered || facts.holds_more_than_itself) &&
                            facts.pool_hole_bytes <= most_hole_bytes(facts.pool_live_bytes);
  return should_drain || present == Refill::kNever ? Refill::kNever : Refill::kAsUsual;
}

// An object in the fast heap has no site and no age, so it is never reclaimed. A busy site that
// loses one object in thousands would take hours to show in samples. Instead, each size class earns
// credit by what the scans find lost in it, and by the watched objects that those keep from
// reclaim. It spends that on routing its busiest sites on trial.
struct ClassLosses {
  uint64_t lost_bytes;  // the most that a scan has found
  uint64_t credit_bytes;
  bool has_baseline;
};

inline uint64_t trial_price(const Losses& site) { return kTrialPriceBytes << 2 * site.acquittals; }

inline void note_class_losses(ClassLosses& losses, uint64_t unreachable_bytes) {
  const uint64_t earned = losses.has_baseline ? excess(unreachable_bytes, losses.lost_bytes) : 0;
  losses.credit_bytes = min(losses.credit_bytes + earned, kTrialPriceBytes << 2 * kMostAcquittals);
  losses.lost_bytes = max(losses.lost_bytes, unreachable_bytes);
  losses.has_baseline = true;
}

// The class tries the site for which this is highest, and none for which it is 0.
inline double trial_merit(const Losses& site, const ClassLosses& of_class) {
  if (site.is_pinned() || of_class.credit_bytes < trial_price(site)) return 0;
  return site.allocations_per_scan / static_cast<double>(trial_price(site));
}

inline void pin(Losses& site, Losses::Standing standing, Millis now) {
  site.standing = standing;
  site.pinned_at = now;
  site.allocations_at_pin = site.allocations;
}

inline void begin_trial(Losses& site, ClassLosses& of_class, Millis now) {
  of_class.credit_bytes -= trial_price(site);
  pin(site, Losses::Standing::kOnTrial, now);
}

// A site that had to be routed again gets four times as long, so a rare loss ends up routed too.
inline bool has_outlasted_trial(const Losses& site, uint64_t allocations) {
  return site.is_pinned() &&
         excess(allocations, site.allocations_at_pin) >= kTrialAllocations << 2 * site.acquittals;
}

inline void acquit(Losses& site) {
  site.standing = Losses::Standing::kClear;
  site.acquittals = min<uint8_t>(site.acquittals + 1, kMostAcquittals);
}

// Called about once a second, so that no site stays routed because scans have stopped.
inline void review_trial(Losses& site, Millis now) {
  if (site.is_pinned() && now - site.pinned_at >= kLongestTrial << site.acquittals) acquit(site);
}

struct SiteVerdict {
  uint64_t allocations;  // since the site was first seen, as of the snapshot
  uint64_t unreachable_pool_bytes;
  uint64_t unreachable_sampled_bytes;
};

// Called with each verdict, less what it has just reclaimed.
inline void note_site_verdict(Losses& site, const SiteVerdict& verdict, Millis now) {
  const auto lately = static_cast<double>(excess(verdict.allocations, site.allocations));
  site.allocations_per_scan = (3 * site.allocations_per_scan + lately) / 4;
  site.allocations = verdict.allocations;
  site.draining_bytes = 0;
  site.unreachable_bytes = verdict.unreachable_pool_bytes;
  const uint64_t lost_bytes = verdict.unreachable_pool_bytes + site.reclaimed_bytes;
  if (lost_bytes > site.lost_bytes) {
    pin(site, Losses::Standing::kLeaking, now);
  } else if (verdict.unreachable_sampled_bytes > site.sampled_lost_bytes && !site.is_pinned()) {
    pin(site, Losses::Standing::kOnTrial, now);
  } else if (has_outlasted_trial(site, verdict.allocations)) {
    acquit(site);
  }
  site.lost_bytes = max(site.lost_bytes, lost_bytes);
  site.sampled_lost_bytes = max(site.sampled_lost_bytes, verdict.unreachable_sampled_bytes);
}

// The least time between the two scans that an object must be unreachable in.
constexpr Millis scan_gap(Millis stale_after) { return max(stale_after / 4, kSecond / 2); }

struct ReclaimPace {
  uint64_t heap_bytes;
  uint64_t reachable_bytes;  // at the last scan
  uint64_t grown_bytes;      // since then, with what was reclaimed
  bool awaits_verdict;       // a suspect or a trial does
  Millis since_last_scan;
  uint64_t last_cost_ns;
};

// Scans get a two-hundredth of a core. A fast leak would outrun that for ever, since each scan
// reads what has leaked since the last. So once the heap has doubled, they get up to a tenth.
constexpr bool wants_reclaim_scan(const ReclaimPace& pace) {
  const bool has_grown =
      kEager || pace.grown_bytes >= max(kScanAfterGrowthBytes, pace.heap_bytes / 64);
  const bool has_doubled = kEager || pace.grown_bytes >= max(kHurryFromBytes, pace.reachable_bytes);
  const Millis rest = pace.last_cost_ns * (has_doubled ? 10 : 200) / 1'000'000;
  return (has_grown || pace.awaits_verdict) && pace.since_last_scan >= rest;
}

}  // namespace oakum::policy
