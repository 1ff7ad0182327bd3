// Spreads work over time at a steady rate.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace workload {

class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Pacer(double per_second = 0) : per_second_(per_second) {}

  // How many units have come due since the last call.
  uint64_t Due() {
    // After a stall on a busy machine, catching up at once would be a burst far above the rate.
    constexpr double kMaxBacklogSeconds = 0.25;
    const Clock::time_point now = Clock::now();
    const double seconds = std::chrono::duration<double>(now - last_).count();
    last_ = now;
    credit_ += std::min(seconds, kMaxBacklogSeconds) * per_second_;
    const auto due = static_cast<uint64_t>(credit_);
    credit_ -= static_cast<double>(due);
    return due;
  }

 private:
  double per_second_;
  double credit_ = 0;
  Clock::time_point last_ = Clock::now();
};

}  // namespace workload
