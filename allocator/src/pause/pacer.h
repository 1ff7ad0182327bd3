#pragma once

#include "os/clock.h"
#include "pause/pause.h"

namespace oakum::os::pause {

// Spaces out one feature's pauses, and tells a passing failure from one that lasts.
class Pacer {
 public:
  Millis next_at() const { return next_at_; }
  bool is_due() const { return monotonic_ms() >= next_at_; }
  // One has worked since the last obstacle.
  bool works() const { return works_; }

  // The program runs `runs_per_pause` times as long as this one took before the next. False if the
  // outcome is an obstacle, so that it is no use trying again at once.
  bool note(const Result& pause, uint64_t runs_per_pause) {
    const bool worked = pause.outcome == Outcome::kDone;
    failures_ = worked ? 0 : failures_ + 1;
    const Millis backoff = worked ? 0 : Millis{10} << min(failures_, kMostFailures);
    next_at_ = monotonic_ms() + max(pause.stood_still_ns * runs_per_pause / 1'000'000, backoff);
    const bool is_obstacle = pause.outcome == Outcome::kForbidden || failures_ >= kMostFailures;
    works_ = worked || (works_ && !is_obstacle);
    return !is_obstacle;
  }

 private:
  static constexpr uint32_t kMostFailures = 6;

  Millis next_at_ = 0;
  uint32_t failures_ = 0;  // in a row
  bool works_ = false;
};

}  // namespace oakum::os::pause
