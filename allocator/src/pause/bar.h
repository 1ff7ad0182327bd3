// Keeps pauses away from a call that cannot be mended, or that would come across our helpers.
#pragma once

#include "os/lock.h"

namespace oakum::os::pause {

// Lives across the program's call. If that is left by cancellation or longjmp, pauses stay barred.
class Bar {
 public:
  Bar() {
    ++count_;
    if (pausing_process_ == 0 || pausing_process_ != process_id()) return;
    event_.wait_until([] { return pausing_process_ == 0; }, kLongestPause);
  }
  ~Bar() { --count_; }
  Bar(const Bar&) = delete;
  Bar& operator=(const Bar&) = delete;

  // For the thread that makes pauses. Each call of the first is followed by one of the second.
  static bool try_begin_pause() {
    if (count_ > 0) return false;
    pausing_process_ = process_id();
    return count_ <= 0;
  }
  static void end_pause() {
    if (pausing_process_.exchange(0) != 0 && count_ > 0) event_.notify();
  }

  static void forget_in_child() { count_ = 0; }

 private:
  static constexpr Millis kLongestPause = 10 * kSecond;

  // Sequentially consistent: each side writes its own, then reads the other's.
  static inline constinit std::atomic<int> count_;
  static inline constinit std::atomic<int> pausing_process_;
  static inline constinit Event event_;
};

}  // namespace oakum::os::pause
