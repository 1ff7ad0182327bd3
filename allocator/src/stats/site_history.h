#pragma once

#include "abi/segment.h"
#include "base/basics.h"

namespace oakum::stats {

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
  bool note_height(uint64_t bytes) {
    const bool rose = to_kib(bytes) > uint64_t{peak_kib} + peak_kib / 64;
    rising_seconds += rose ? 1 : 0;
    if (rose) peak_kib = to_kib(bytes);
    return rose;
  }

  uint32_t kib[abi::kHistoryLevels][abi::kHistoryPoints];
  uint32_t peak_kib;
  uint32_t rising_seconds;
  uint64_t allocated_bytes_at_rise;
};

}  // namespace oakum::stats
