// A cache in front of the step table, which threads read without a lock.
#pragma once

#include "sites/stack_walk.h"

namespace oakum::sites {

// Writers hold a lock. A reader that finds an entry half written sees its check fail, so nothing
// needs ordering.
class RecentSteps {
 public:
  OAKUM_INLINE bool find(uintptr_t pc, Step& step) const {
    const uint64_t key = key_of(pc);
    const Entry& entry = entries_[key >> kShift];
    const uint64_t word = entry.word.get();
    step = unpack(word);
    return (entry.check.get() ^ word) == key && key != 0;
  }

  // Does nothing for a step with unusually large offsets.
  void add(uintptr_t pc, const Step& step) {
    const uint64_t word = uint64_t{static_cast<uint32_t>(step.cfa_offset)} << 32 |
                          uint64_t{static_cast<uint16_t>(step.frame_pointer_offset)} << 16 |
                          uint64_t{static_cast<uint16_t>(step.return_address_offset * 4LL)} |
                          step.base;
    if (unpack(word) != step) return;
    const uint64_t key = key_of(pc);
    entries_[key >> kShift].word.set(word);
    entries_[key >> kShift].check.set(word ^ key);
  }

  void forget_all() { generation_.add(uint64_t{1} << 48); }

 private:
  static constexpr int kShift = 64 - 10;

  struct Entry {
    Published<uint64_t> word;
    Published<uint64_t> check;
  };

  OAKUM_INLINE uint64_t key_of(uintptr_t pc) const { return mix_bits(pc + generation_.get()); }

  OAKUM_INLINE static Step unpack(uint64_t word) {
    return {.cfa_offset = static_cast<int32_t>(word >> 32),
            .return_address_offset = static_cast<int16_t>(word) >> 2,
            .frame_pointer_offset = static_cast<int16_t>(word >> 16),
            .base = static_cast<Step::Base>(word & 3)};
  }

  Published<uint64_t> generation_;
  Entry entries_[size_t{1} << (64 - kShift)];
};

}  // namespace oakum::sites
