// When and how the quarantine is marked, and how large it may grow. Its *charge* is about the RAM
// that it takes.
#pragma once

#include "base/basics.h"

namespace oakum::policy::quarantine {

constexpr uint64_t kLeastBatchBytes = kMiB;
// What any heap may wait for. The smallest takes half a millisecond to sweep, and a snapshot more.
constexpr uint64_t kSweptBatchBytes = 4 * kMiB;
constexpr uint64_t kSnapshotBatchBytes = 16 * kMiB;
constexpr uint64_t kLeastBoundBytes = 64 * kMiB;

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
  uint64_t dangling_bytes = 0;  // the charge of what the last good mark held, which each one reads
  bool took_snapshot = false;

  constexpr uint64_t all_bytes() const { return heap_bytes + absent_bytes; }
};

// A sweep stops the program for as long as it takes to read its memory. A snapshot stops it for
// much less, but costs several times as much in all.
constexpr bool fits_a_sweep(const Facts& facts, uint64_t most_bytes) {
  return facts.heap_bytes + facts.dangling_bytes <= most_bytes &&
         facts.absent_bytes <= kMostSweptFromDiskBytes;
}

// The charge at which the next mark is due. A mark costs the same however much it releases, so this
// is what keeps marks to a fiftieth of the time, within limits that are shares of the heap.
constexpr uint64_t batch_bytes(const Facts& facts) {
  const double scale = 50.0 * static_cast<double>(facts.mark_ns) /
                       static_cast<double>(max<uint64_t>(facts.interval_ns, 1));
  const double wanted = min(scale * static_cast<double>(facts.batch_bytes), 1e18);
  const uint64_t most =
      min(max(facts.all_bytes() / 4, facts.took_snapshot ? kSnapshotBatchBytes : kSweptBatchBytes),
          facts.room_bytes / 4);
  const uint64_t least = max((facts.heap_bytes + facts.dangling_bytes) / 32, kLeastBatchBytes);
  return max(min(static_cast<uint64_t>(wanted), most), least);
}

// Past this charge, a thread that frees is slowed down until the mark begins.
constexpr uint64_t throttle_bytes(uint64_t batch_bytes) { return 2 * batch_bytes; }

// The longest that a thread then waits, which slows its frees to about 6 MB a second.
constexpr Millis throttle_wait(uint64_t charge) { return min(charge / (6 * kKiB), kSecond); }

// The part of the `charge` that a mark has shown to be pointed at is worth more than what no mark
// could look at, but neither is worth the process's life.
constexpr bool is_full(uint64_t charge, const Facts& facts) {
  if (facts.room_bytes == 0) return charge > max(4 * kLeastBatchBytes, facts.heap_bytes / 8);
  const uint64_t bound = max(kLeastBoundBytes, facts.all_bytes());
  return excess(charge, facts.dangling_bytes) > bound || facts.dangling_bytes > 16 * bound;
}

// Most failures pass, so a full quarantine holds the program back for a while before it is emptied.
// That outlasts a marker that stalls.
constexpr bool may_wait(uint64_t charge, const Facts& facts, Millis since_full,
                        Millis since_marker) {
  if (facts.room_bytes == 0 || is_full(charge / 4, facts)) return false;
  return since_full < 15 * kSecond && min(since_full, since_marker) < 2 * kSecond;
}

// Cutting links touches what is held, so it is done only while that grows. `settled_bytes` is the
// least that was held since a cut last found no link.
constexpr bool should_cut_links(uint64_t dangling_bytes, uint64_t settled_bytes) {
  return dangling_bytes > settled_bytes + max(settled_bytes / 8, 128 * kKiB);
}

// Some programs call malloc_trim all the time. Its marks get a tenth of the time, and five seconds
// in advance. Returns false, or else moves `paid_at_ns`, when they will all have been earned.
constexpr bool may_mark_for_trim(uint64_t now_ns, uint64_t mark_ns, uint64_t& paid_at_ns) {
  if (paid_at_ns > now_ns + 50'000'000'000) return false;
  paid_at_ns = max(paid_at_ns, now_ns) + 10 * mark_ns;
  return true;
}

// A program that frees little still gets its memory back, and its dangling pointers reported.
constexpr bool is_overdue(Millis since_mark, uint64_t mark_ns, uint64_t unmarked_bytes,
                          uint64_t dangling_bytes) {
  if (unmarked_bytes == 0 && dangling_bytes == 0) return false;
  const Millis least = unmarked_bytes != 0 ? 10 * kSecond : 60 * kSecond;
  return since_mark >= max(least, mark_ns / 1000);  // at most a thousandth of the time
}

}  // namespace oakum::policy::quarantine
