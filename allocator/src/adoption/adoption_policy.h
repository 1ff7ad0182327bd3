// Which pages of a process that is over its target leave RAM, and how fast.
//
// The kernel tells nothing of reads from anonymous pages. So a slice is adopted on trial: its pages
// become the file's, and stay in the page cache, where a touch costs only a minor fault. Those that
// are still untouched when the trial ends are dropped.
#pragma once

#include "base/bitmap.h"
#include "service/cpu_budget.h"

namespace oakum::policy::adoption {

// A bit for each page of a slice.
using Pages = uint16_t;

// Zeroed memory is a slice that was never seen.
struct History {
  enum Phase : uint8_t { kUnseen, kResting, kOnTrial, kOut };

  uint32_t since;  // in milliseconds that wrap
  Pages own;       // as at the last look
  Pages mapped;
  Pages stuck;  // in the cache though they were dropped, as when a relative maps them
  Phase phase;
  uint8_t heat : 7;  // how often in a row its pages came back at once
  bool has_returned : 1;
};

struct Facts {
  Pages own;       // anonymous, in RAM, and no relative's
  Pages borrowed;  // anonymous, and a relative's too
  Pages mapped;    // the file's, and read since they were adopted; or the neighbour of such a page
  Pages cached;    // the file's, and not touched
  bool is_adopted;
  bool may_rewrite;  // its place in the file, since no relative reads that
};

struct Conditions {
  uint32_t now;
  Millis patience;
  bool is_in_danger;
  bool wants_more;
  bool may_adopt;
  bool may_swap;
};

enum class Action : uint8_t { kNone, kAdopt, kSwap, kDrop, kPageOut };

constexpr uint8_t kMostHeat = 12;
constexpr Millis kFirstRest = 250;
constexpr size_t kMostlyRead = 8;  // pages

// Writing a slice anew takes a mapping, and reads back whatever of it is on disk.
constexpr size_t least_pages_to_adopt(const Facts& facts) {
  if (facts.may_rewrite) return 1;
  return max<size_t>(facts.is_adopted ? 8 : 3, count_bits(facts.borrowed));
}

constexpr Millis backoff_of(const History& history) { return kFirstRest << history.heat; }

constexpr Millis rest_of(const History& history, const Conditions& conditions) {
  if (conditions.is_in_danger) return conditions.patience << min<int>(history.heat, 5);
  return history.heat == 0 ? conditions.patience : max(conditions.patience, backoff_of(history));
}

// Returns the pages that have come back.
inline Pages note(History& history, const Facts& facts, const Conditions& conditions) {
  const auto arrived = static_cast<Pages>((facts.own & ~history.own) |
                                          (facts.mapped & ~history.mapped & ~history.own));
  const bool has_left = history.phase == History::kOnTrial || history.phase == History::kOut;
  const Millis away = conditions.now - history.since;
  history.own = facts.own;
  history.mapped = facts.mapped;
  history.stuck &= facts.cached;
  if (arrived == 0 && history.phase != History::kUnseen) return 0;
  if (has_left) {
    const bool is_soon = away <= kSecond + backoff_of(history) / 2;
    history.heat = is_soon ? min<int>(history.heat + 2, kMostHeat) : history.heat / 2;
    history.has_returned |= history.phase == History::kOut;
  }
  // Pages that keep arriving one by one must not keep the earlier ones in RAM for ever.
  if (history.phase != History::kResting || !facts.is_adopted) history.since = conditions.now;
  history.phase = History::kResting;
  return facts.is_adopted || has_left ? arrived : 0;
}

struct Decision {
  Action action;
  Millis wait;  // until there could be one, without a touch
};

inline Decision decide(const History& history, const Facts& facts, const Conditions& conditions) {
  const Millis quiet = conditions.now - history.since;
  if ((facts.cached & ~history.stuck) != 0) {
    const Millis wait = excess(conditions.patience, quiet);
    if (wait == 0) return {Action::kDrop, 0};
    return {Action::kNone, wait};
  }
  const size_t own = count_bits(facts.own);
  const size_t read = count_bits(facts.mapped | facts.cached);
  // A read maps the page's neighbours too, so a trial cannot tell which of them are in use.
  const bool needs_guess =
      !conditions.may_adopt || !facts.may_rewrite || (history.heat != 0 && read >= kMostlyRead);
  Action action = Action::kNone;
  if (own != 0 && conditions.may_swap) {
    action = Action::kSwap;
  } else if ((own >= max(least_pages_to_adopt(facts), read) && conditions.may_adopt) ||
             (facts.mapped != 0 && !needs_guess)) {
    action = Action::kAdopt;
  } else if (read != 0) {
    action = Action::kPageOut;
  }
  if (action == Action::kNone || !conditions.wants_more) return {Action::kNone, ~Millis{0}};
  // A trial costs little. Only its end has to wait.
  const Millis rest = rest_of(history, conditions);
  const Millis wait =
      excess(action == Action::kAdopt ? min(rest, backoff_of(history)) : rest, quiet);
  return {wait == 0 ? action : Action::kNone, wait};
}

// Once the action is under way. `pages` are those that it took out of the mapping.
inline void begin(History& history, Action action, Pages pages, uint32_t now) {
  history.own &= ~pages;
  history.mapped &= ~pages;
  if (action == Action::kAdopt) history.stuck = 0;
  if (action == Action::kDrop && history.phase == History::kResting) return;
  if (action != Action::kDrop) history.since = now;
  history.phase = action == Action::kAdopt ? History::kOnTrial : History::kOut;
}

// A reader that goes through spilled memory in order has a budget of its own, so it adds no heat.
inline void note_pass(History& history, uint32_t now) {
  history.since = now;
  history.phase = History::kResting;
  history.heat = 0;
}

// It was read back untouched, which is a trial anew.
inline void note_recalled(History& history, uint32_t now) {
  history.since = now;
  history.stuck = 0;
  history.has_returned = true;
}

// The program wrote most of it between the copy and the pause.
inline void note_busy(History& history, uint32_t now) {
  history.heat = min<int>(history.heat + 2, kMostHeat);
  history.since = now;
}

// Holds the time lost to pages that come back under 2%, as Meta's TMO does: the more is lost, the
// longer a trial takes, and the fewer pages are evicted where others have come back.
class Pace {
 public:
  static constexpr Millis kLeastPatience = kEager ? 20 : 250;
  static constexpr Millis kUsualMostPatience = 1500;
  static constexpr Millis kMostPatience = 120 * kSecond;
  static constexpr Millis kPatienceInDanger = 40;
  static constexpr Millis kStep = 250;

  // Call it about every kStep, with what was used and lost since. An idle process earns as if it
  // used one core, since a delay then costs no throughput.
  void step(uint64_t cpu_ns, uint64_t wall_ns, uint64_t lost_ns) {
    const uint64_t used_ns = max(cpu_ns, wall_ns);
    budget_.earn(used_ns);
    budget_.spent_ns = min<int64_t>(budget_.spent_ns + lost_ns, kSavedNs + kSavedNs / 2);
    long_run_.earn(used_ns);
    long_run_.spent_ns = min<int64_t>(long_run_.spent_ns + lost_ns, 2 * kLongRunSavedNs);
    const bool is_losing = lost_ns > used_ns * kPerTenThousand / 10'000;
    // A collection or a rehash touches all at once, and says nothing of when the next will come. So
    // only bursts that keep coming make the wait long.
    const bool is_burst = lost_ns > used_ns / 5;
    if (is_burst && quiet_steps_ >= kStepsBetweenBursts && long_run_.left_ns() < 0) {
      patience_ = min(2 * patience_ + kStep, kMostPatience);
    } else if (!has_credit() && is_losing) {
      patience_ = max(patience_, min(patience_ + kStep, kUsualMostPatience));
    } else if (!is_losing && long_run_.left_ns() > 0) {
      patience_ = max(patience_ - patience_ / 16, kLeastPatience);
    }
    quiet_steps_ = is_burst ? 0 : quiet_steps_ + 1;
    // Only guesses that were all made, and did no harm, earn more.
    // A wrong one goes on costing for seconds, so none is made on savings alone.
    const bool may_guess = has_credit() && !is_losing;
    if (!may_guess) {
      window_ = max(window_ / 4, kFewestGuesses);
    } else if (guesses_left_ == 0) {
      window_ = min(2 * window_, kMostGuesses);
    }
    guesses_left_ = may_guess ? window_ : 0;
  }

  bool has_credit() const { return budget_.left_ns() > 0; }
  // For memory of which nothing has come back: what others lose is no reason to keep it for long.
  Millis patience_untried(bool is_in_danger) const {
    return min(patience(is_in_danger), kUsualMostPatience);
  }
  Millis patience(bool is_in_danger) const { return is_in_danger ? kPatienceInDanger : patience_; }
  bool may_guess() const { return guesses_left_ != 0; }
  size_t guesses_left() const { return guesses_left_; }
  void note_guess(size_t pages) { guesses_left_ = excess(guesses_left_, pages); }

 private:
  static constexpr int64_t kPerTenThousand = 150;
  static constexpr int64_t kSavedNs = 100'000'000;
  static constexpr int64_t kLongRunSavedNs = 4'000'000'000;
  static constexpr size_t kStepsBetweenBursts = 4;
  static constexpr size_t kFewestGuesses = 64;  // pages in a step
  static constexpr size_t kMostGuesses = 8192;

  CpuBudget<kPerTenThousand, kSavedNs> budget_;
  CpuBudget<kPerTenThousand, kLongRunSavedNs> long_run_;
  size_t quiet_steps_ = 0;
  Millis patience_ = kLeastPatience;
  size_t window_ = 4 * kFewestGuesses;
  size_t guesses_left_ = window_;
};

}  // namespace oakum::policy::adoption
