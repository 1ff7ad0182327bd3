// An access is too quick to read a clock, so it copies a time that others keep fresh.
#pragma once

#include <time.h>

#include "exact/tables.h"

namespace oakum::exact::clock {

// The recent time is at most this far behind, as long as the service thread gets to run.
constexpr Nanos kResolution = 1'000'000;

inline constinit uint64_t origin = 0;

OAKUM_INLINE Nanos recent() { return tables.recent_time.load(kRelaxed); }

// Reads the real clock, and brings the recent time up to it if that has fallen behind.
inline Nanos now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const Nanos now = static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec - origin;
  Nanos known = recent();
  if (now > known + kResolution / 8)
    tables.recent_time.compare_exchange_strong(known, now, kRelaxed);
  return now;
}

inline void start() {
  origin = now();
  tables.recent_time.store(0, kRelaxed);
}

}  // namespace oakum::exact::clock
