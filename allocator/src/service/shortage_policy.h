// When a process is short of memory, and how soon its pages must then go. Until then it is only
// watched. Like every policy, this takes facts and the time, and makes no system call.
#pragma once

#include "base/basics.h"

namespace oakum::policy {

struct Room {
  uint64_t bytes;
  uint64_t margin_bytes;  // with less than this, the process is near the end
};

// The margin has to hold all that is on its way to the disk.
constexpr uint64_t kInFlightBytes = 48 * kMiB;

constexpr uint64_t margin_under(uint64_t target_bytes) {
  return max(target_bytes / 4, min(kInFlightBytes, target_bytes / 3 * 2));
}

constexpr Room room_under_target(uint64_t target_bytes, uint64_t usage_bytes) {
  return {excess(target_bytes, usage_bytes), margin_under(target_bytes)};
}

// The machine is running out once less than a tenth of it is available.
constexpr Room room_on_machine(uint64_t total_bytes, uint64_t available_bytes) {
  if (total_bytes == 0) return {~uint64_t{0} / 2, 0};
  return {excess(available_bytes, total_bytes / 20), total_bytes / 20};
}

// The kernel kills at the limit, and a program can copy megabytes between two looks.
inline uint64_t room_under_limit(uint64_t limit_bytes, uint64_t usage_bytes) {
  return excess(limit_bytes, usage_bytes + max(limit_bytes / 20, 16 * kMiB));
}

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

// How far the footprint has to fall. What grows while cold pages are being found must fit too. A
// machine is others' as well, so it is kept no further from its end than it has to be.
constexpr uint64_t excess_bytes(uint64_t target_bytes, uint64_t usage_bytes,
                                uint64_t growth_per_second, bool is_machine) {
  const uint64_t slack = is_machine ? 0 : min(target_bytes / 32, 8 * kMiB);
  return excess(usage_bytes + min(slack + growth_per_second / 2, target_bytes / 2), target_bytes);
}

constexpr Millis time_to_reach(uint64_t target_bytes, uint64_t usage_bytes,
                               uint64_t growth_per_second) {
  if (target_bytes == 0 || growth_per_second < kMiB) return ~Millis{0};
  return max<Millis>(excess(target_bytes, usage_bytes) * kSecond / growth_per_second, 100);
}

// `held_bytes` are those that the kernel cannot drop.
constexpr bool is_in_danger(uint64_t limit_bytes, uint64_t held_bytes, uint64_t growth_per_second) {
  return limit_bytes != 0 && excess(limit_bytes, held_bytes) <=
                                 clamp(growth_per_second, limit_bytes / 10, limit_bytes / 3);
}

// How far a heap may grow between two looks, while cold pages are leaving. Each look allows a share
// of what is left, so however fast the program is, it slows to the disk's pace short of the limit.
constexpr uint64_t growth_allowance(uint64_t limit_bytes, uint64_t held_bytes) {
  return excess(limit_bytes, held_bytes + min(limit_bytes / 12, 16 * kMiB)) / 3;
}

// The last of it is left, since the kernel frees no page that was swapped out once swap is full.
constexpr uint64_t usable_swap_bytes(uint64_t room_bytes) {
  return room_bytes >= 9 * kMiB ? room_bytes - 8 * kMiB : 0;
}

class Shortage {
 public:
  // `spilled_bytes` count as used, or spilling would end the shortage and be turned off.
  void note(const Room& room, uint64_t spilled_bytes, uint64_t growth_per_second, Millis now) {
    const uint64_t left = excess(room.bytes, spilled_bytes);
    // What leaks while we react may use up half of a wide margin, and none of a narrow one.
    const uint64_t kept = max(room.margin_bytes / 2, min(room.margin_bytes, kInFlightBytes));
    const uint64_t needed = max(room.margin_bytes, kept + growth_per_second * kTimeToAct / kSecond);
    if (left <= needed) short_until_ = now + kLasts;
    is_short_ = now < short_until_;
    spare_bytes_ = is_short_ ? 0 : excess(left, needed + needed / 2);
  }

  bool is_short() const { return is_short_; }
  // It is time to get ready.
  bool is_in_sight() const { return spare_bytes_ == 0; }
  // How much more the process can take before then.
  uint64_t spare_bytes() const { return spare_bytes_; }

 private:
  // From noticing to the first object in the spill file, on a busy machine.
  static constexpr Millis kTimeToAct = 250;
  // Or a process at the edge would change over in every round.
  static constexpr Millis kLasts = 10 * kSecond;

  Millis short_until_ = 0;
  uint64_t spare_bytes_ = 0;
  bool is_short_ = false;
};

}  // namespace oakum::policy
