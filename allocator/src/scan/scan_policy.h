// When a reachability scan is worth its cost, and whether there is room for one.
#pragma once

#include "service/shortage_policy.h"

namespace oakum::policy {

struct HeapSize {
  uint64_t anonymous_bytes;  // of the whole process, which is what a snapshot may have to copy
  uint64_t page_table_bytes;
  uint64_t span_bytes;  // spilled or not
  uint64_t slots;       // an upper bound
};

// What the marker takes for itself: a copy of the page tables and more for what it reads, half a
// byte a slot, its window on spilled pages, and its stack.
inline uint64_t marker_bytes(const HeapSize& heap) {
  return heap.page_table_bytes + heap.span_bytes / 256 + heap.slots / 2 + 5 * kMiB;
}

// Each page that the program writes meanwhile is copied. A scan begins if a quarter of them fit,
// and is given up if the room runs out after all.
inline bool has_room_for_scan(const HeapSize& heap, uint64_t room_bytes) {
  return marker_bytes(heap) + heap.anonymous_bytes / 4 <= room_bytes;
}

// For one that was refused or given up under a limit: enough for half of the pages to be copied.
inline uint64_t room_to_make(const HeapSize& heap, uint64_t room_bytes) {
  return max(excess(marker_bytes(heap) + heap.anonymous_bytes / 2, room_bytes), 8 * kMiB);
}

// A scan that nobody asked for does not count on being given up in time. All that is in use must
// fit twice, which also holds if every process under the same limit is scanned at once.
inline bool has_room_for_unasked_scan(const HeapSize& heap, uint64_t usage_bytes,
                                      uint64_t room_bytes) {
  return marker_bytes(heap) + usage_bytes <= room_bytes;
}

// CPU time, as if everything were reachable.
inline uint64_t estimated_scan_ns(const HeapSize& heap) {
  return 5'000'000 + max(heap.anonymous_bytes, heap.span_bytes);
}

// It may be blocked, starved of CPU or disk, or going round in circles.
inline bool has_marker_stalled(const HeapSize& heap, Millis since_it_ran, Millis age,
                               uint64_t cpu_ns) {
  return since_it_ran > 10 * kSecond || age > 600 * kSecond ||
         cpu_ns > 20'000'000'000 + 50 * estimated_scan_ns(heap);
}

struct ProofFacts {
  uint64_t stale_bytes;
  uint64_t stale_bytes_at_last_proof;
  uint64_t anonymous_bytes;
  Millis rested;     // since the last attempt, or the start
  uint64_t cost_ns;  // of the next scan
};

// A scan that nobody asked for needs much that is unexplained, and may take a five-hundredth of a
// core. Its pause grows by 12 to 30 ms for each GiB in RAM, so a large process has to be asked.
inline bool is_proof_due(const ProofFacts& facts) {
  constexpr uint64_t kLeastStaleBytes = kEager ? 2 * kMiB : 32 * kMiB;
  constexpr uint64_t kRestPerCost = kEager ? 50 : 500;
  constexpr uint64_t kMostAnonymousBytes = kGiB;
  return facts.stale_bytes >= max(kLeastStaleBytes, 2 * facts.stale_bytes_at_last_proof) &&
         facts.anonymous_bytes <= kMostAnonymousBytes &&
         facts.rested >= facts.cost_ns * kRestPerCost / 1'000'000;
}

// A pause also takes about a microsecond for each entry of an epoll set, and for each mapping.
inline bool is_brief_enough_unasked(uint64_t descriptors, uint64_t mappings) {
  return descriptors <= 8192 && mappings <= 8192;
}

// However often they come, requests get a tenth of a core.
inline bool may_serve_request(Millis rested, uint64_t last_cost_ns) {
  return rested >= last_cost_ns * 10 / 1'000'000;
}

// After so many failures in a row. What keeps a pause from working is often over in a moment.
inline Millis scan_backoff(uint32_t failures, bool may_pass_soon) {
  if (failures == 0) return 0;
  return min((may_pass_soon ? Millis{10} : Millis{250}) << min(failures, 16U), 30 * kSecond);
}

}  // namespace oakum::policy
