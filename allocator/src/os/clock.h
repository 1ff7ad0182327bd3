#pragma once

#include <time.h>

#include "os/syscall.h"

namespace oakum::os {

inline uint64_t clock_ns(clockid_t clock) {
  timespec time{};
  call(SYS_clock_gettime, clock, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

inline Millis monotonic_ms() { return clock_ns(CLOCK_MONOTONIC) / 1'000'000; }
inline Millis unix_ms() { return clock_ns(CLOCK_REALTIME) / 1'000'000; }

}  // namespace oakum::os
