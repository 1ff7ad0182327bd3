// The keeper's record of each live slice, in zones of neighbours.
#pragma once

#include "adoption/adoption_policy.h"
#include "adoption/places.h"
#include "base/list.h"
#include "os/memory.h"

namespace oakum::adoption {

struct Slice {
  policy::adoption::History history;
  // 0 also where it maps the file of an earlier keeper, such as the parent's.
  Place place;
  policy::adoption::Pages held;     // that were in RAM when they were adopted or swapped
  policy::adoption::Pages absent;   // those of them that the kernel says are not
  policy::adoption::Pages covered;  // in the cache, under a copy that the program has written
  bool is_in_doubt;                 // a pause was cut short, so it may or may not map its place
};

// Calls visit(offset, bytes) for each run of pages.
template <typename Visit>
void for_each_run(policy::adoption::Pages pages, Visit visit) {
  const uint64_t bits = pages;
  for_each_set_run(&bits, heap::kSliceBytes / os::page_bytes(), [&](size_t first, size_t count) {
    visit(first * os::page_bytes(), count * os::page_bytes());
  });
}

// In bytes, as of the last looks.
struct Tally {
  uint64_t spilled;  // of live objects
  uint64_t spilled_holes;
  uint64_t swapped;
  uint64_t cache;
  uint64_t leaving;  // the part of that which is on trial
  uint64_t in_use;   // came back, or was read on trial
  uint64_t movable;  // in RAM, whether in use or not
  uint64_t adopted;

  void add(const Tally& other) {
    spilled += other.spilled;
    spilled_holes += other.spilled_holes;
    swapped += other.swapped;
    cache += other.cache;
    leaving += other.leaving;
    in_use += other.in_use;
    movable += other.movable;
    adopted += other.adopted;
  }
};

struct Zone {
  Zone* next;
  Zone* previous;
  Zone* next_in_bucket;
  uintptr_t start;
  Tally tally;
  Millis visited_at;
  Millis due_at;
  Millis respite;  // from visits, after some that were in vain
  uint64_t marks_digest;
  long major_faults;                 // of the process, at the last visit
  uint8_t faults[kZoneSlices / 64];  // see Recall
  bool is_all_out;
  bool has_own_pages;   // that could be adopted or swapped
  bool has_read_pages;  // that could be paged out
  Slice slices[kZoneSlices];

  uintptr_t address_of(size_t index) const { return start + index * heap::kSliceBytes; }
};

namespace zones {

List<Zone>& all();
size_t count();
Zone* find(uintptr_t address);
// Null when out of memory.
Zone* find_or_add(uintptr_t address);
// Adds those that have a live or an abandoned slice.
void discover();
void destroy(Zone* zone);
void destroy_all();

// Null if it has no zone.
inline Slice* slice_at(uintptr_t address) {
  Zone* zone = find(address);
  return zone != nullptr ? &zone->slices[address % kZoneBytes / heap::kSliceBytes] : nullptr;
}

// Empties the record of a slice that no longer maps its place.
void forget(Slice& slice);

}  // namespace zones
}  // namespace oakum::adoption
