#pragma once

#include "adoption/batch.h"

namespace oakum::adoption {

// Asks the kernel about the zones that are due, and does with each slice what the policy says. It
// belongs to the keeper.
class Surveyor {
 public:
  Surveyor(const os::MemoryGauges& gauges, policy::adoption::Pace& pace)
      : gauges_(gauges), pace_(pace) {}

  struct Round {
    policy::adoption::Conditions conditions;
    Millis now;
    Batch* batch;  // to fill; null if there is none
    uint64_t wanted_bytes;
    size_t mappings_left;
    long major_faults;
  };

  // Returns how soon it wants the next round.
  Millis run(const Round& round);

  // This pass or the last found something to adopt.
  bool has_candidates() const { return has_found_any_ || had_found_any_; }
  bool is_blind() const { return is_blind_; }
  disk::Ticket swap_ticket() const { return swap_ticket_; }
  size_t mappings_added() const { return mappings_added_; }
  uint64_t left_pages_total() const { return left_pages_; }
  uint64_t returned_pages_total() const { return returned_pages_; }
  uint64_t rewritten_pages_total() const { return rewritten_pages_; }

 private:
  static constexpr size_t kWordSlices = 64;
  static constexpr size_t kMostWordPages = kWordSlices * heap::kSliceBytes / os::kSmallestPageBytes;

  bool may_begin(policy::adoption::Action action) const;
  bool is_due(const Zone& zone) const;
  // False if nothing is left of it.
  bool visit(Zone& zone);
  void visit_word(Zone& zone, size_t first);
  void restore(uintptr_t start, size_t slices);
  policy::adoption::Facts observe(Zone& zone, size_t index, bool is_adopted);
  void carry_out(policy::adoption::Action action, uintptr_t start, Slice& slice,
                 const policy::adoption::Facts& facts);

  const os::MemoryGauges& gauges_;
  policy::adoption::Pace& pace_;
  Round round_{};
  uintptr_t cursor_ = 0;  // the zone that is next; 0 between passes
  bool has_found_any_ = false;
  bool had_found_any_ = false;
  bool has_run_dry_ = false;  // the last whole pass found nothing to adopt, though more was wanted
  bool is_fruitful_ = false;  // the zone being visited has something that may go now, or soon
  bool is_blind_ = false;
  disk::Ticket swap_ticket_ = 0;
  size_t mappings_added_ = 0;
  uint64_t left_pages_ = 0;
  uint64_t returned_pages_ = 0;
  uint64_t rewritten_pages_ = 0;

  // What the kernel said about the slices being visited.
  uint64_t page_map_[kMostWordPages] = {};
  uint8_t resident_[kMostWordPages] = {};
};

}  // namespace oakum::adoption
