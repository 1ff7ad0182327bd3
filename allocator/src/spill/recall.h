// Brings a stretch of spilled memory back at once, when a program that is losing time to faults
// keeps coming for its pages in no order. A bulk load that was taken for a leak would otherwise
// slow it for minutes. What is not used leaves again, at a pace that the program can afford.
#pragma once

#include "heap/size_classes.h"
#include "spill/disk.h"

namespace oakum {

class Recall {
 public:
  static constexpr size_t kStretchBytes = 4 * kMiB;
  // About as dear as reading all of it.
  static constexpr size_t kFaults = 32;

  // How much may come back until the next call. None while the program loses little.
  void allow(uint64_t bytes) {
    is_allowed_ = bytes != 0;
    bytes_left_ = bytes;
  }

  // `count` is the stretch's own, and `faults` are those since it was last looked at.
  bool is_due(uint8_t& count, size_t faults) const {
    count = is_allowed_ ? min(count + faults, kFaults) : 0;
    if (count < kFaults || bytes_left_ < kStretchBytes) return false;
    count = 0;
    return true;
  }

  // Its pages are mapped too, so that they age as if the program had read them.
  void bring_back(uintptr_t slice) {
    if (disk::queue_room() < kQueueReserve) return;
    disk::queue({disk::Job::kRecall, slice, slice, heap::kSliceBytes});
    bytes_left_ = excess(bytes_left_, heap::kSliceBytes);
  }

 private:
  static constexpr size_t kQueueReserve = 2048;  // for jobs that their callers have counted on

  bool is_allowed_ = false;
  uint64_t bytes_left_ = 0;
};

// It belongs to the keeper.
inline Recall recall;

}  // namespace oakum
