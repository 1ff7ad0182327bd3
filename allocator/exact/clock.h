// An access is too quick to read a clock, so it copies a time that others keep fresh.
#pragma once

#include <time.h>

#include "exact/tables.h"

namespace oakum::exact::clock {

// The recent time is at most this far behind, as long as the service thread gets to run.
constexpr Nanos kResolution = 1'000'000;

// When it does not, the recent time stalls. Relaxed: a torn pair can only make an access seem
// later.
struct Stall {
  Published<Nanos> began;
  Published<Nanos> ended;
};

// One is forgotten no sooner than four seconds after it began.
inline constinit Stall stalls[4096] = {};
inline constinit uint64_t origin = 0;

inline Stall& stall_from(Nanos time) {
  return stalls[time / kResolution % (sizeof stalls / sizeof *stalls)];
}

inline Nanos read() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec - origin;
}

inline void start() { origin = read(); }

OAKUM_INLINE Nanos recent() { return tables.recent_time.load(kRelaxed); }

// Reads the real clock, and brings the recent time up to it if that has fallen behind.
inline Nanos now() {
  const Nanos now = read();
  Nanos known = recent();
  if (now <= known + kResolution / 8) return now;
  if (now > known + kResolution) {
    stall_from(known).ended.set(now);
    stall_from(known).began.set(known);
  }
  tables.recent_time.compare_exchange_strong(known, now, kRelaxed);
  return now;
}

// The latest that an access can have happened, if it copied `time`.
inline Nanos latest_for(Nanos time) {
  const Stall& stall = stall_from(time);
  return max(time + kResolution, stall.began.get() == time ? stall.ended.get() : 0);
}

}  // namespace oakum::exact::clock
