// Brings a stretch of spilled memory back at once, when a program that is losing time to faults
// keeps coming for its pages in no order. A bulk load that was taken for a leak would otherwise
// slow it for minutes. What is not used leaves again, at a pace that the program can afford.
#pragma once

#include "heap/size_classes.h"
#include "spill/disk.h"

namespace oakum {

class Recall {
 public:
  // Call it at each step of the pace. `room_bytes` is 0 while the program loses little.
  void step(uint64_t room_bytes, uint64_t elapsed_ns, uint64_t fault_ns) {
    // Faults on the program's own files would not get fewer.
    is_allowed_ = room_bytes >= kLeastRoomBytes && recent_faults_ / 4 * fault_ns > elapsed_ns / 200;
    recent_faults_ -= (recent_faults_ + 3) / 4;
    // Evictions must never queue behind much of this.
    is_queued_ = is_queued_ && !disk::is_done(ticket_);
    if (!is_queued_) bytes_left_ = min(room_bytes / 4, kMostBytesInStep);
  }

  // `count` is the stretch's own, and `faults` are those since it was last looked at.
  bool is_due(uint8_t& count, size_t faults) {
    recent_faults_ += faults;
    count = is_allowed_ ? min(count + faults, kFaults) : 0;
    if (count < kFaults || bytes_left_ == 0) return false;
    count = 0;
    return true;
  }

  // Only into the page cache, so that it does not pass for the program's own touch.
  void bring_back(uintptr_t slice) {
    if (disk::queue_room() < kQueueReserve) return;
    ticket_ = disk::queue({disk::Job::kReadAhead, slice, slice, heap::kSliceBytes});
    is_queued_ = true;
    bytes_left_ = excess(bytes_left_, heap::kSliceBytes);
  }

 private:
  static constexpr size_t kFaults = 32;  // about as dear as reading all 4 MiB of a stretch
  static constexpr uint64_t kLeastRoomBytes = 8 * kMiB;
  static constexpr uint64_t kMostBytesInStep = 16 * kMiB;
  static constexpr size_t kQueueReserve = 2048;  // for jobs that their callers have counted on

  bool is_allowed_ = false;
  bool is_queued_ = false;
  disk::Ticket ticket_ = 0;
  uint64_t recent_faults_ = 0;  // of about four steps
  uint64_t bytes_left_ = 0;
};

// It belongs to the keeper.
inline Recall recall;

}  // namespace oakum
