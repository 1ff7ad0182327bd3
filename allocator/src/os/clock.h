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

// The kernel's own clock_gettime, in the vDSO. Null until the library has loaded, or if there is
// none.
inline constinit Published<int (*)(clockid_t, timespec*)> vdso_clock;

// Up to a tick behind monotonic_ms(). It needs neither a system call nor the time stamp counter, so
// no sandbox can forbid it.
inline Millis coarse_ms() {
  timespec time{};
  const auto read = vdso_clock.get();
  if (read == nullptr || read(CLOCK_MONOTONIC_COARSE, &time) != 0) return monotonic_ms();
  return static_cast<Millis>(time.tv_sec) * 1000 + time.tv_nsec / 1'000'000;
}

inline Millis unix_ms() { return clock_ns(CLOCK_REALTIME) / 1'000'000; }

}  // namespace oakum::os
