// When a process is short of memory. Until then it is only watched.
#pragma once

#include "base/basics.h"

namespace oakum::policy {

struct Room {
  uint64_t bytes;
  uint64_t margin_bytes;  // with less than this, the process is near the end
};

// What leaked before stays in RAM, and the margin has to hold all that is on its way to the disk.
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
