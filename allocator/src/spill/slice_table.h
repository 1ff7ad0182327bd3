// The keeper's record of each slice in one range. Zeroed memory is an empty table.
#pragma once

#include "heap/metadata.h"
#include "heap/page_map.h"
#include "heap/pool.h"
#include "os/memory.h"
#include "spill/ageing_policy.h"
#include "spill/arena.h"

namespace oakum {

struct SliceRecord {
  policy::Age age;
  uint32_t ticket;  // of its last disk job
  uint8_t resident_pages;
  uint8_t cache_pages;  // those of them that count as our spill cache
  // From the slice's start; set once the remap has succeeded, so any thread may rely on it.
  Published<uint8_t> private_pages;
  uint8_t probe_page : 4;
  bool dead : 1;      // its span is gone
  bool punched : 1;   // its disk space is given back, or queued to be
  bool finished : 1;  // dead, with nothing left to do
  bool is_cold : 1;   // compaction has a record of its span
};

// The keeper looks at slices in groups, so that one system call serves many and cold ones cost
// nothing.
constexpr size_t kGroupSlices = 64;
constexpr size_t kGroupBytes = kGroupSlices * heap::kSliceBytes;

struct GroupRecord {
  policy::Instant visited_at;
  uint32_t revisit_after;  // 0 for never
  uint8_t faults;          // see Recall
  bool heeds_pressure;
  bool has_spilled;
  bool all_private;
  bool has_detached;
  bool is_bare;  // all its slices are shared and out of RAM, and its page tables are gone
  bool retired;  // all its slices are finished, and their records are gone
};

struct SliceTable {
  static constexpr size_t kMaxSlices = arena::kMaxRangeBytes / heap::kSliceBytes;

  static SliceTable* create() {
    return static_cast<SliceTable*>(heap::metadata::allocate(sizeof(SliceTable)));
  }
  static SliceTable* of(const arena::SpillRange& range) {
    // The frontier only leaves zero after the table is in place.
    return range.frontier.load(kAcquire) != 0 ? static_cast<SliceTable*>(range.table) : nullptr;
  }

  size_t group_count() const { return (slice_count + kGroupSlices - 1) / kGroupSlices; }

  void revisit_soon(size_t slice) { groups[slice / kGroupSlices].revisit_after = 1; }

  // Once the slice's first `pages` are mapped privately. One that ageing remapped is known to be
  // hot.
  void note_private(size_t index, size_t pages, policy::Instant now) {
    slices[index].private_pages.set(pages);
    if (!slices[index].age.rewarmed) policy::note_remapped(slices[index].age, now);
    revisit_soon(index);
  }

  size_t slice_count;
  size_t finished_count;
  size_t forked_slices;  // a relative may map the file under the slices before this one
  size_t lent_slices;    // a scan has those before this one, so they are not aged; see loans.h
  uint64_t cache_pages;
  GroupRecord groups[kMaxSlices / kGroupSlices];
  SliceRecord slices[kMaxSlices];
};

inline heap::WatchedSpan* span_at(const arena::SpillRange& range, size_t slice) {
  return static_cast<heap::WatchedSpan*>(
      heap::page_map::span_of(range.start + slice * heap::kSliceBytes));
}

inline GroupRecord* group_at(uintptr_t address) {
  const arena::SpillRange* range = arena::range_containing(address, 1);
  SliceTable* table = range != nullptr ? SliceTable::of(*range) : nullptr;
  if (table == nullptr) return nullptr;
  return &table->groups[(address - range->start) / heap::kSliceBytes / kGroupSlices];
}

inline bool is_wholly_private(const arena::SpillRange& range, const SliceRecord& slice) {
  return slice.private_pages.get() * os::page_bytes() == heap::kSliceBytes ||
         range.state.get() == arena::SpillRange::kInherited;
}

// Gives back the mappings, page tables and records of a group whose slices are all finished. Its
// range may be held open for years by one object, while a reclaimed leak keeps passing through it.
void retire_group(const arena::SpillRange& range, SliceTable& table, size_t group);

// Enters the slices that were handed out since the last call. Returns null if there are none at
// all.
SliceTable* catch_up(const arena::SpillRange& range, policy::Instant now);

}  // namespace oakum
