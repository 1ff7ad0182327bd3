#pragma once

#include "abi/segment.h"
#include "base/basics.h"

namespace oakum::stats {

// A vector is one object, and an arena that doubles has a few dozen.
constexpr uint64_t kMostContainerObjects = 64;

inline uint32_t to_kib(uint64_t bytes) { return min<uint64_t>(bytes / kKiB, ~0U); }

template <typename T>
void push_front(T (&points)[abi::kHistoryPoints], T value) {
  __builtin_memmove(points + 1, points, sizeof points - sizeof value);
  points[0] = value;
}

// Zeroed memory is an empty one.
struct History {
  void add(size_t levels, uint64_t bytes) {
    for (size_t level = 0; level < levels; ++level) push_front(kib[level], to_kib(bytes));
  }

  // True if that is a new height; see abi::Site::rising_seconds_total.
  bool note_height(uint64_t bytes, uint64_t objects, Millis now) {
    const uint64_t height_kib = to_kib(bytes);
    if (height_kib <= uint64_t{peak_kib} + peak_kib / 64) return false;
    const Millis gap = rising_seconds == 0 ? 0 : now - last_rise;
    // A container that fills steadily takes its steps further apart as it grows. A buffer that
    // follows the largest request so far keeps no such rhythm.
    const double factor = min(2.0, static_cast<double>(height_kib) / max(peak_kib, 1U));
    const double expected = factor * static_cast<double>(last_gap);
    const bool in_rhythm = objects <= kMostContainerObjects && factor >= 1.1 && last_gap != 0 &&
                           gap + kSecond >= last_gap &&
                           static_cast<double>(gap) <= (1.25 * expected) + kSecond;
    steps_in_rhythm = in_rhythm ? steps_in_rhythm + 1 : 0;
    // It was filling during the pause, and is taken to go on for as long again.
    if (steps_in_rhythm >= 3) rising_seconds += 2 * (excess(gap, kSecond / 2) / kSecond);
    ++rising_seconds;
    peak_kib = height_kib;
    last_rise = now;
    last_gap = gap;
    return true;
  }

  uint32_t kib[abi::kHistoryLevels][abi::kHistoryPoints];
  uint32_t peak_kib;
  uint32_t rising_seconds;
  uint32_t steps_in_rhythm;
  Millis last_rise;
  Millis last_gap;
  uint64_t allocated_bytes_at_rise;
};

}  // namespace oakum::stats
