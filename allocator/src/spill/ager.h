#pragma once

#include "abi/segment.h"
#include "os/memory_gauges.h"
#include "spill/pace_policy.h"
#include "spill/relatives.h"
#include "spill/slice_table.h"

namespace oakum {

struct AgeingCounters {
  uint64_t evicted_bytes;
  uint64_t returned_bytes;
  uint64_t rewarmed_bytes;
  uint64_t minor_faults;
  uint64_t major_faults;
};

// Asks the kernel about the watched heap's slices, and does with each what the ageing policy says.
// It belongs to the keeper.
class Ager {
 public:
  Ager(const os::MemoryGauges& gauges, os::Relatives& relatives);

  struct Round {
    Millis now;
    Millis evict_after;
    Millis busy_patience;
    bool may_evict;
    bool is_in_danger;  // so no page that the kernel could drop may turn anonymous
    bool can_adopt;
    bool loses_to_faults;
    size_t mappings_left;
    size_t guesses_left;  // in pages
  };

  // Returns how soon it wants the next round.
  Millis run(const Round& round);

  // The spill file's pages in the page cache.
  static uint64_t cache_bytes();
  void describe(abi::Totals& totals) const;
  size_t mappings_added() const { return mappings_added_; }
  size_t guesses_made() const { return guesses_made_; }

 private:
  using SpillRange = arena::SpillRange;

  static constexpr size_t kMaxGroupPages = kGroupSlices * heap::kSliceBytes / 4096;

  // Neighbouring slices that one system call can serve.
  struct Run {
    policy::Action action;
    size_t first;
    size_t count;
  };

  void update_budget(Millis now);
  void revisit_spilled(Millis now);
  Millis visit_range(SpillRange& range);
  void visit_group(const SpillRange& range, SliceTable& table, size_t group);
  policy::SliceFacts observe(const SpillRange& range, SliceTable& table, size_t index);
  policy::Action visit_live(const SpillRange& range, SliceTable& table, size_t index,
                            GroupRecord& group);
  void visit_unneeded(const SpillRange& range, SliceTable& table, size_t index, GroupRecord& group);
  void drop_page_tables(const SpillRange& range, uintptr_t start, GroupRecord& group);
  void carry_out(const SpillRange& range, SliceTable& table, const Run& run);

  const os::MemoryGauges& gauges_;
  os::Relatives& relatives_;
  const size_t slice_pages_;

  policy::FaultBudget budget_;
  policy::Conditions conditions_{};
  AgeingCounters counters_{};
  Round round_{};
  bool relatives_alive_ = false;
  size_t remaps_left_ = 0;
  size_t mappings_added_ = 0;
  size_t guesses_made_ = 0;

  Millis last_round_ = 0;
  uint64_t last_cpu_ns_ = 0;
  uint64_t last_spill_faults_ = 0;
  Millis refaulting_until_ = 0;
  long last_major_faults_ = 0;
  long counted_faults_ = 0;  // of the process's major faults
  Millis swept_at_ = 0;
  size_t revisit_range_ = arena::kMaxRanges;
  size_t revisit_group_ = 0;

  // What the kernel said about the group being visited.
  bool blind_ = false;
  uint8_t resident_[kMaxGroupPages] = {};
  uint64_t page_map_[kMaxGroupPages] = {};
};

}  // namespace oakum
