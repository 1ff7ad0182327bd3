#include "spill/ageing_policy.h"

namespace oakum::policy {
namespace {

constexpr uint8_t kHot = 3;
constexpr uint8_t kMaxDoublings = 10;
constexpr Millis kLongestProbe = 15 * kSecond;
constexpr Millis kSettledHotFor = 8 * kSecond;

Millis backoff(uint8_t times) { return Millis{250} << min(times, kMaxDoublings); }

Millis elapsed(Instant since, const Conditions& conditions) {
  return static_cast<Instant>(conditions.now - since);
}

Action enter(Age& age, Phase phase, Action action, const Conditions& conditions) {
  age.phase = phase;
  age.since = conditions.now;
  return action;
}

Action evict(Age& age, Action action, const Conditions& conditions) {
  if (!conditions.may_evict) return Action::kNone;
  age.phase = Phase::kEvicting;
  age.evicted_at = conditions.now;
  age.evictions = min<uint8_t>(age.evictions + 1, kMaxDoublings);
  return action;
}

void note_touch(Age& age, const SliceFacts& facts, const Conditions& conditions) {
  if (age.heat == 0) age.hot_since = conditions.now;
  // A leak that is still filling the span is not a sign that its old objects are in use.
  age.heat = facts.filled && facts.site_is_growing ? 0 : min<uint8_t>(age.heat + 1, kMaxDoublings);
  if (age.phase == Phase::kSpilled && age.was_spilled && age.heat != 0 &&
      age.returns < kMaxDoublings)
    ++age.returns;
  age.stale = false;
  age.evictions = 0;
  enter(age, Phase::kMapped, Action::kNone, conditions);
}

// How long a mapped, shared slice is left alone.
Millis rest_of(const Age& age, const Conditions& conditions) {
  if (age.heat <= 1) return min(kSecond, conditions.evict_after / 2);
  return min(backoff(age.heat), max(conditions.stale_after / 2, kSecond));
}

Action advance_shared(Age& age, const SliceFacts& facts, const Conditions& conditions) {
  if (facts.filled && facts.site_is_growing) {
    age.heat = 0;
    return enter(age, Phase::kMapped, Action::kNone, conditions);
  }
  // What is written once private can never spill, so a growing site's objects get longer to cool.
  const Millis hot_for =
      facts.site_is_growing ? max(conditions.stale_after, kSettledHotFor) : kSettledHotFor;
  // But one busy page keeps all of a shared slice in RAM, and adoption can tell its pages apart.
  const bool is_hot = conditions.can_adopt && conditions.under_pressure() && age.heat >= kHot - 1 &&
                      facts.resident_pages == facts.pages;
  if ((is_hot || (age.heat >= kHot && elapsed(age.hot_since, conditions) >= hot_for)) &&
      conditions.may_remap && !facts.must_stay_shared) {
    age.rewarmed = true;
    return enter(age, Phase::kMapped, Action::kMakePrivate, conditions);
  }
  const bool must_try = age.heat == 0 || (age.heat == 1 && conditions.under_pressure());
  // The few probes that prove a slice hot end its cost, so the budget does not hold them up.
  if (elapsed(age.since, conditions) < rest_of(age, conditions) ||
      !(age.heat < kHot || conditions.may_fault)) {
    return Action::kNone;
  }
  if ((must_try && conditions.under_pressure()) || facts.blind) {
    return enter(age, Phase::kUnmapped, Action::kUnmap, conditions);
  }
  return enter(age, Phase::kProbed, Action::kUnmapOnePage, conditions);
}

Action advance_private(Age& age, const SliceFacts& facts, const Conditions& conditions) {
  // Data that was loaded and is only read gets copied too, where there is room: kernels that
  // reclaim ahead of need take clean file pages, however busy. With none, adoption takes it on.
  const bool is_data_set =
      conditions.under_pressure() ? conditions.can_adopt : !facts.site_is_growing;
  const bool wants_copy = age.rewarmed ? facts.anonymous_pages != 0 || facts.blind || is_data_set
                                       : facts.anonymous_pages >= facts.pages / 2 + 1;
  // Detaching gives the file range back, so no page may still depend on it.
  const bool can_detach =
      !facts.partly_shared && !age.cannot_detach && facts.resident_pages == facts.pages;
  if (wants_copy && can_detach && conditions.may_remap) {
    age.heat = max<uint8_t>(age.heat, 1);
    return enter(age, Phase::kDetached, Action::kDetach, conditions);
  }
  // Only a trial eviction can tell whether it has gone cold, and a wrong guess costs major faults.
  const bool suspect = age.was_spilled || facts.site_is_growing || conditions.under_pressure();
  const Millis rest = max(max(conditions.evict_after, kSecond) << (max<uint8_t>(age.heat, 1) - 1),
                          conditions.busy_patience);
  if (!suspect || facts.anonymous_pages == facts.resident_pages ||
      elapsed(age.since, conditions) < rest || !conditions.may_evict || conditions.refaulting ||
      !(age.heat <= 1 || conditions.may_fault)) {
    return Action::kNone;
  }
  age.since = conditions.now;
  return evict(age, Action::kPageOut, conditions);
}

Action advance_untouched(Age& age, const SliceFacts& facts, const Conditions& conditions) {
  const Millis quiet = elapsed(age.since, conditions);
  if (quiet >= conditions.stale_after && (!facts.blind || age.phase == Phase::kSpilled)) {
    age.stale = true;
    age.heat = 0;
  }
  if (age.phase == Phase::kUnmapped) {
    // A scan that our own faults have slowed makes its pages look stale again. Evicting them would
    // keep it slow for ever, so they wait until it ends, and twice as long each time that they
    // return.
    const Millis needed =
        max(conditions.evict_after << excess(age.returns, 1), age.heat > 1 ? backoff(age.heat) : 0);
    if (quiet >= max(needed, facts.site_is_busy ? conditions.busy_patience : 0) &&
        !(age.returns != 0 && conditions.refaulting))
      return evict(age, Action::kEvict, conditions);
  } else if (age.phase == Phase::kSpilled && facts.resident_pages != 0) {
    // Left behind, or read in by a forked relative.
    if (elapsed(age.evicted_at, conditions) >= backoff(age.evictions)) {
      return evict(age, Action::kEvict, conditions);
    }
  }
  return Action::kNone;
}

}  // namespace

Action advance(Age& age, const SliceFacts& facts, const Conditions& conditions) {
  if (age.phase == Phase::kDetached) return Action::kNone;
  if (age.phase == Phase::kProbed && facts.is_private) {
    return enter(age, Phase::kMapped, Action::kNone, conditions);
  }
  if (age.phase == Phase::kEvicting) {
    if (!facts.eviction_done) return Action::kNone;
    age.phase = Phase::kSpilled;
    age.was_spilled |= facts.resident_pages < facts.pages;
  }
  if (facts.was_passed) {
    // Such a reader has a budget of its own, so its touch adds no heat.
    age.stale = false;
    age.heat = age.returns = age.evictions = 0;
    enter(age, Phase::kUnmapped, Action::kNone, conditions);
    return facts.is_private ? evict(age, Action::kPageOut, conditions) : Action::kUnmap;
  }
  if (age.phase == Phase::kMapped) {
    return facts.is_private ? advance_private(age, facts, conditions)
                            : advance_shared(age, facts, conditions);
  }
  if (facts.blind ? age.phase == Phase::kSpilled && facts.resident_pages != 0 : facts.touched) {
    note_touch(age, facts, conditions);
    return Action::kNone;
  }
  if (age.phase != Phase::kProbed) return advance_untouched(age, facts, conditions);
  const Millis probe = max(min(conditions.evict_after / 4, kLongestProbe),
                           age.heat > 1 ? min(backoff(age.heat), kLongestProbe) : 0);
  if (elapsed(age.since, conditions) < probe) return Action::kNone;
  return enter(age, Phase::kUnmapped, Action::kUnmap, conditions);
}

void note_remapped(Age& age, Instant now) {
  if (age.phase != Phase::kMapped && age.phase != Phase::kProbed) return;
  age.phase = Phase::kUnmapped;
  age.since = now;
}

void note_recalled(Age& age, Instant now) {
  if (age.phase != Phase::kSpilled) return;
  age.phase = Phase::kUnmapped;
  age.returns = max<uint8_t>(age.returns, 1);
  if (!age.stale) age.since = now;
}

Millis revisit_after(const Age& age, const SliceFacts& facts, const Conditions& conditions) {
  const Millis quiet = elapsed(age.since, conditions);
  const Millis slow = clamp<Millis>(conditions.stale_after / 8, 100, kLongestProbe);
  switch (age.phase) {
    case Phase::kMapped:
      if (facts.is_private) return clamp<Millis>(quiet, 200, kLongestProbe);
      return clamp<Millis>(excess(rest_of(age, conditions), quiet), 500, 2 * kSecond);
    case Phase::kProbed:
      return clamp<Millis>(quiet, 250, slow + 250);
    case Phase::kUnmapped:
      if (age.stale) return slow;
      return clamp<Millis>(min(quiet, excess(conditions.stale_after, quiet)), 250, slow + 250);
    case Phase::kEvicting:
      return 1;
    case Phase::kSpilled:
      if (facts.resident_pages != 0) return backoff(age.evictions);
      return age.stale ? 0 : max(excess(conditions.stale_after, quiet), slow);
    case Phase::kDetached:
      break;
  }
  return 0;
}

bool is_guess(const Age& age, const SliceFacts& facts) {
  return !facts.was_passed && age.phase < Phase::kEvicting &&
         (age.returns != 0 || (facts.is_private && age.heat != 0));
}

bool heeds_pressure(const Age& age) { return age.heat <= 1 && age.phase < Phase::kSpilled; }

}  // namespace oakum::policy
