// When and how the quarantine is marked, and how large it may grow. Its *charge* is about the RAM
// that it takes.
#pragma once

#include "base/basics.h"

namespace oakum::policy::quarantine {

constexpr uint64_t kLeastBatchBytes = kMiB;
constexpr uint64_t kLeastBoundBytes = 64 * kMiB;
// glibc may unmap an object of this size when it is freed, so no program can count on its bytes.
constexpr uint64_t kGiveBackFromBytes = 128 * kKiB;
constexpr uint64_t kMostSweptBytes = 256 * kMiB;
constexpr uint64_t kMostSweptAtNeedBytes = 2 * kGiB;  // when no snapshot can be had
constexpr uint64_t kMostSweptFromDiskBytes = kMiB;

// An object without its pages still takes its first one, page tables and addresses.
constexpr uint64_t charge_for(uint64_t bytes, uint64_t given_back_bytes) {
  return bytes - given_back_bytes + given_back_bytes / 32;
}

struct Facts {
  uint64_t heap_bytes;    // all the program's memory in RAM, but for the quarantine
  uint64_t absent_bytes;  // and that on disk
  uint64_t room_bytes;    // under the memory target; all ones with none
  // The last mark: what it cost, and the time and the charge that led up to it.
  uint64_t mark_ns;
  uint64_t interval_ns;
  uint64_t batch_bytes;
};

// A sweep stops the program for as long as it takes to read its memory. A snapshot stops it for
// much less, but costs several times as much in all.
constexpr bool fits_a_sweep(const Facts& facts, uint64_t most_bytes) {
  return facts.heap_bytes <= most_bytes && facts.absent_bytes <= kMostSweptFromDiskBytes;
}

// The charge at which the next mark is due. A mark costs the same however much it releases, so this
// is what keeps marks to a fiftieth of the time, within limits that are shares of the heap.
constexpr uint64_t batch_bytes(const Facts& facts) {
  const double scale = 50.0 * static_cast<double>(facts.mark_ns) /
                       static_cast<double>(max<uint64_t>(facts.interval_ns, 1));
  const double wanted = min(scale * static_cast<double>(facts.batch_bytes), 1e18);
  const uint64_t most = min(facts.heap_bytes / 4, facts.room_bytes / 4);
  const uint64_t least = max(facts.heap_bytes / 32, kLeastBatchBytes);
  return max(min(static_cast<uint64_t>(wanted), most), least);
}

// Past this charge, a thread that frees is slowed down until the mark begins.
constexpr uint64_t throttle_bytes(uint64_t batch_bytes) { return 2 * batch_bytes; }

// Whether the quarantine has to be emptied unchecked. What a mark has shown to be pointed at is
// worth more than what no mark could look at, but neither is worth the process's life.
constexpr bool overflows(uint64_t charge, bool was_marked, uint64_t heap_bytes,
                         uint64_t room_bytes) {
  if (room_bytes == 0) return charge > max(4 * kLeastBatchBytes, heap_bytes / 8);
  return charge > max(kLeastBoundBytes, heap_bytes) * (was_marked ? 16 : 1);
}

// A program that frees little still gets its memory back, and its dangling pointers reported.
constexpr bool is_overdue(Millis since_mark, uint64_t mark_ns, uint64_t unmarked_bytes,
                          uint64_t dangling_bytes) {
  if (unmarked_bytes == 0 && dangling_bytes == 0) return false;
  const Millis least = unmarked_bytes != 0 ? 10 * kSecond : 60 * kSecond;
  return since_mark >= max(least, mark_ns / 1000);  // at most a thousandth of the time
}

}  // namespace oakum::policy::quarantine
