// How soon to evict, and how many faults that may cost.
#pragma once

#include "policy/shortage.h"

namespace oakum::policy {

// How long a page must go untouched before it is evicted.
//
// With room to spare that is `stale_after`, because a data set being loaded looks just like a leak.
// Near the target, the pages waiting out their time (inflow x time) must fit well within what room
// is left. A shorter time takes the coldest pages first by itself.
inline Millis evict_after(uint64_t target_bytes, uint64_t usage_bytes,
                          uint64_t inflow_bytes_per_second, Millis stale_after) {
  const uint64_t room = excess(target_bytes, usage_bytes);
  const uint64_t margin = margin_under(target_bytes);
  if (target_bytes == 0 || (room >= margin && room != 0)) return stale_after;
  const double share = static_cast<double>(room) / static_cast<double>(margin + 1);
  const auto by_room =
      static_cast<Millis>(static_cast<double>(stale_after) * share * share * share);
  return min(by_room, room * kSecond / (4 * inflow_bytes_per_second + 1));
}

inline bool is_near(uint64_t target_bytes, uint64_t usage_bytes) {
  return target_bytes != 0 && excess(target_bytes, usage_bytes) <= min(24 * kMiB, target_bytes / 3);
}

// Holds the faults that ageing and spilling cause to 1% of the process's CPU time.
class FaultBudget {
 public:
  // Rough costs on a fast disk; the true ones cannot be seen from inside the process.
  static constexpr uint64_t kMinorFaultNs = 2'000;
  static constexpr uint64_t kMajorFaultNs = 50'000;

  // An idle process earns as if it used a tenth of a core.
  void earn(uint64_t cpu_ns, uint64_t wall_ns) {
    balance_ns_ =
        min(balance_ns_ + static_cast<int64_t>(max(cpu_ns, wall_ns / 10) / 100), kLimitNs);
  }
  void spend(uint64_t ns) { balance_ns_ = max(balance_ns_ - static_cast<int64_t>(ns), -kLimitNs); }
  bool has_credit() const { return balance_ns_ > 0; }

 private:
  static constexpr int64_t kLimitNs = 50'000'000;
  int64_t balance_ns_ = kLimitNs;
};

}  // namespace oakum::policy
