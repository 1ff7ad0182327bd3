#pragma once

#include <signal.h>

#include "os/clock.h"

namespace oakum::scan {

// Keeps a marker to a tenth of a core. Its priority would not do: at full speed it could use up a
// container's CPU quota, and the kernel would then hold the program too.
class Pace {
 public:
  static constexpr int kHurry = SIGUSR1;  // which a marker has blocked
  static constexpr size_t kStrideBytes = 256 * kKiB;

  explicit Pace(bool rests) : rests_(rests) {}

  OAKUM_INLINE void note_read(size_t bytes) {
    read_bytes_ += bytes;
    if (OAKUM_UNLIKELY(read_bytes_ >= kStrideBytes)) rest();
  }

 private:
  static constexpr uint64_t kRestPerWork = 9;
  static constexpr uint64_t kLongestRestNs = 500'000'000;

  OAKUM_NOINLINE void rest() {
    read_bytes_ = 0;
    if (!rests_) return;
    const uint64_t cpu_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (cpu_ns - rested_at_cpu_ns_ < 1'000'000) return;
    const timespec time{
        0, static_cast<long>(min((cpu_ns - rested_at_cpu_ns_) * kRestPerWork, kLongestRestNs))};
    const uint64_t hurry = uint64_t{1} << (kHurry - 1);
    rests_ = os::call(SYS_rt_sigtimedwait, &hurry, 0, &time, sizeof hurry) != kHurry;
    rested_at_cpu_ns_ = cpu_ns;
  }

  bool rests_;
  size_t read_bytes_ = 0;
  uint64_t rested_at_cpu_ns_ = 0;
};

}  // namespace oakum::scan
