#pragma once

#include "abi/segment.h"
#include "os/memory_gauges.h"
#include "service/shortage_policy.h"

namespace oakum {

// What the features hold that the kernel's figures for the process leave out, or count wrongly.
struct Holdings {
  uint64_t cache_bytes;  // our files' pages in RAM, mapped or not
  uint64_t file_bytes;
  uint64_t swapped_bytes;
  uint64_t claimed_bytes_total;  // of the files, by the program's objects
  uint64_t shared_memory_bytes;
  bool has_shared_memory;  // which the cheap count has once for each mapping of it
  bool has_copy;           // of the process, so that its share of its pages is too little
};

// Measures the footprint, and how close it is to the target. It belongs to the keeper.
class Pressure {
 public:
  explicit Pressure(const os::MemoryGauges& gauges) : gauges_(gauges) {}

  struct Room {
    uint64_t target_bytes;  // 0 with none
    uint64_t usage_bytes;
  };

  Room room() const;
  // Returns how long a page must now go untouched before it is evicted.
  Millis measure(Millis now);
  // Fills in the figures that come from the kernel.
  void describe(Millis now, abi::Totals& totals);

  // The child now shares its pages.
  void note_fork() { is_unshared_ = false; }

  // Each includes those before it.
  enum class Bound : uint8_t { kLimit, kMachine, kTarget };
  // The kernel's figures include `marker_bytes`, and the footprint does not.
  uint64_t room_for_scan(Bound bound, uint64_t marker_bytes) const;
  // Lowers the target for a few seconds, so that this much more leaves RAM.
  void make_room(uint64_t bytes, Millis now);
  Room cgroup_use() const;  // with the limit as its target
  uint64_t room_under_cgroup_limit() const;
  uint64_t resident_footprint_bytes() const;
  bool has_cgroup_limit() const { return has_cgroup_limit_; }

  // As of the last measure().
  const policy::Shortage& shortage() const { return shortage_; }
  uint64_t room_bytes() const { return room_bytes_; }
  // How much has to leave RAM, and how soon any might have to.
  uint64_t excess_bytes() const { return excess_bytes_; }
  Millis time_to_target() const { return time_to_target_; }
  // The kernel would soon kill the process, so it may be slowed down.
  bool is_in_danger() const { return is_in_danger_; }
  uint64_t growth_allowance() const { return growth_allowance_; }  // kNoLimit unless it is short
  uint64_t usable_swap_bytes() const { return swap_bytes_; }
  bool fast_heap_is_surging() const { return fast_growth_per_second_ > 4 * kMiB; }

 private:
  void track_growth(const Holdings& held, Millis now);
  void note_room(const Room& own, const Holdings& held, Millis now);
  void note_need(const Room& room, bool is_machine);
  os::ProcessMemory process_memory(const Holdings& held) const;

  const os::MemoryGauges& gauges_;
  bool has_cgroup_limit_ = true;  // until the first look

  uint64_t room_bytes_ = 0;
  uint64_t lowered_target_bytes_ = 0;
  Millis lowered_until_ = 0;
  uint64_t excess_bytes_ = 0;
  Millis time_to_target_ = 0;
  bool is_in_danger_ = false;
  uint64_t growth_allowance_ = 0;
  uint64_t swap_bytes_ = 0;

  policy::Shortage shortage_;
  Millis anonymous_at_ = 0;
  Millis grew_at_ = 0;
  uint64_t anonymous_bytes_ = 0;
  uint64_t anonymous_per_second_ = 0;

  Millis tracked_at_ = 0;
  uint64_t last_claimed_bytes_ = 0;
  uint64_t last_fast_bytes_ = 0;
  uint64_t claims_per_second_ = 0;
  uint64_t fast_growth_per_second_ = 0;

  // How much of the cheap count was other processes' share, when last walked.
  os::ProcessMemory relatives_share_{};
  uint64_t other_shared_bytes_ = 0;  // proportional, and none of ours
  bool has_had_shared_memory_ = false;
  bool is_unshared_ = false;
  Millis walked_at_ = 0;
  Millis walk_again_at_ = 0;
};

}  // namespace oakum
