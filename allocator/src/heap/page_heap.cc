#include "heap/page_heap.h"

#include "base/bitmap.h"
#include "heap/marks.h"
#include "heap/metadata.h"
#include "heap/page_map.h"
#include "os/memory.h"
#include "os/report.h"

namespace oakum::heap::page_heap {

os::Lock lock;

namespace {

constexpr size_t kFirstRegionBytes = kMiB;
constexpr size_t kRegionSlices = kRegionBytes / kSliceBytes;
constexpr size_t kWords = kRegionSlices / 64;

// A set of a region's slices, with a bound on its longest run that lets searches skip the region.
struct SliceSet {
  uint64_t bits[kWords];
  size_t longest_run_bound;

  size_t find(size_t slices) {
    if (slices > longest_run_bound) return kRegionSlices;
    const size_t first = find_run(bits, kRegionSlices, slices);
    if (first == kRegionSlices) longest_run_bound = slices - 1;
    return first;
  }

  void add(size_t first, size_t slices) {
    assign_bits(bits, first, slices, true);
    longest_run_bound = kRegionSlices;
  }
};

enum SetIndex { kIdle, kFree, kSetCount };  // idle slices are free and may be in RAM

struct Region {
  uintptr_t start;
  size_t slices;
  SliceSet sets[kSetCount];
  uint64_t long_idle[kWords];
  uint64_t huge_pages[kWords];  // the first slice of each
  size_t growing_end;           // of a run that has just grown, or 0

  uintptr_t address_of(size_t slice) const { return start + slice * kSliceBytes; }
  size_t slice_of(uintptr_t address) const { return (address - start) / kSliceBytes; }
  bool is_free(size_t first, size_t end) const {
    return end <= slices && find_bit(sets[kFree].bits, first, end, false) == end;
  }
  bool has_idle(size_t first, size_t end) const {
    return find_bit(sets[kIdle].bits, first, end, true) != end;
  }
  size_t end_of_idle(size_t first) const {
    return find_bit(sets[kIdle].bits, first, kRegionSlices, false);
  }
  // The idle slices after a growing run are left for it, or it would have to be copied.
  size_t find(SetIndex set, size_t length) {
    const size_t first = sets[set].find(length);
    if (set != kIdle || first == 0 || first != growing_end) return first;
    return find_run(sets[kIdle].bits, kRegionSlices, length, end_of_idle(first));
  }
  // True if the address was in one.
  bool forget_huge_page(uintptr_t address) {
    const uintptr_t page = round_down(address, kHugePageBytes);
    return page >= start && assign_bits(huge_pages, slice_of(page), 1, false) != 0;
  }
};

struct Range {
  uintptr_t start;
  size_t slices;
};

// Sorted by address, highest first, which is usually oldest first.
Region* regions;
size_t region_count;
size_t region_capacity;
// No region before this one has a slice in the set.
size_t first_candidate[kSetCount];

size_t mapped_slices;
Published<size_t> spare_bytes;
Published<size_t> used_slices;
Published<size_t> idle_slices;
Published<size_t> returned_slices;

// The first region that starts at or below the address.
size_t position_of(uintptr_t address) {
  size_t low = 0;
  for (size_t high = region_count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (regions[middle].start > address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

void add_to_set(size_t position, SetIndex set, size_t first, size_t slices) {
  regions[position].sets[set].add(first, slices);
  first_candidate[set] = min(first_candidate[set], position);
}

Run take(Region& region, size_t first, size_t slices) {
  assign_bits(region.sets[kFree].bits, first, slices, false);
  assign_bits(region.long_idle, first, slices, false);
  const size_t were_idle = assign_bits(region.sets[kIdle].bits, first, slices, false);
  idle_slices.subtract(were_idle);
  used_slices.add(slices);
  return {region.address_of(first), were_idle == 0};
}

// From the start of a run that has at least `room` slices.
Run take_first_fit(SetIndex set, size_t slices, size_t room) {
  for (size_t position = first_candidate[set]; position < region_count; ++position) {
    Region& region = regions[position];
    const size_t first = region.find(set, room);
    if (first != kRegionSlices) return take(region, first, slices);
    if (region.sets[set].longest_run_bound == 0 && position == first_candidate[set]) {
      ++first_candidate[set];
    }
  }
  return {};
}

bool grow_directory() {
  const size_t capacity = max<size_t>(4, region_capacity * 4);
  auto* grown = static_cast<Region*>(metadata::allocate(capacity * sizeof(Region)));
  if (grown == nullptr) return false;
  if (regions != nullptr) {
    __builtin_memcpy(grown, regions, region_count * sizeof(Region));
    metadata::release(regions, region_capacity * sizeof(Region));
  }
  regions = grown;
  region_capacity = capacity;
  return true;
}

// Null when out of memory. All of it counts as used.
Region* enter_region(uintptr_t start, size_t slices) {
  if (region_count == region_capacity && !grow_directory()) return nullptr;
  if (!page_map::cover(start, slices * kSliceBytes)) return nullptr;
  Region* region = regions + position_of(start);
  __builtin_memmove(region + 1, region, (regions + region_count++ - region) * sizeof(Region));
  *region = {};
  region->start = start;
  region->slices = slices;
  mapped_slices += slices;
  used_slices.add(slices);
  return region;
}

// With huge pages set to "always", each touched slice would otherwise cost 2 MiB.
void keep_pages_small(uintptr_t start, size_t slices) {
  os::advise(start, slices * kSliceBytes, MADV_NOHUGEPAGE);
}

void make_free(uintptr_t start, size_t slices, bool is_idle) {
  const size_t position = position_of(start);
  const size_t first = regions[position].slice_of(start);
  OAKUM_ASSERT(find_bit(regions[position].sets[kFree].bits, first, first + slices, true) ==
               first + slices);
  if (regions[position].growing_end == first + slices) regions[position].growing_end = 0;
  add_to_set(position, kFree, first, slices);
  used_slices.subtract(slices);
  if (!is_idle) return;
  add_to_set(position, kIdle, first, slices);
  idle_slices.add(slices);
}

// Regions start small, because all of one counts against RLIMIT_AS and is locked by mlockall.
bool add_region(size_t least_slices) {
  const size_t slices = clamp(max(least_slices, 3 * used_slices.get()),
                              kFirstRegionBytes / kSliceBytes, kRegionSlices);
  const size_t bytes = slices * kSliceBytes;
  const uintptr_t start =
      os::map_anonymous(bytes, slices == kRegionSlices ? kHugePageBytes : kSliceBytes);
  if (start == 0) return false;
  if (enter_region(start, slices) == nullptr) {
    os::unmap(start, bytes);
    return false;
  }
  keep_pages_small(start, slices);
  make_free(start, slices, false);
  return true;
}

Range remove_free_region() {
  const os::Guard guard(lock);
  for (Region* region = regions; region != regions + region_count; ++region) {
    if (!region->is_free(0, region->slices) || region->has_idle(0, region->slices)) continue;
    const Range range{region->start, region->slices};
    page_map::assign(range.start, range.slices, nullptr, page_map::kUnmapped);
    mapped_slices -= range.slices;
    __builtin_memmove(region, region + 1, (regions + --region_count - region) * sizeof(Region));
    first_candidate[kIdle] = first_candidate[kFree] = 0;
    return range;
  }
  return {};
}

uintptr_t take_huge_page() {
  for (size_t position = first_candidate[kFree]; position < region_count; ++position) {
    Region& region = regions[position];
    if (region.sets[kFree].find(kHugePageSlices) == kRegionSlices) continue;
    for (size_t first = region.slice_of(round_up(region.start, kHugePageBytes));
         first < region.slices; first += kHugePageSlices) {
      const size_t end = first + kHugePageSlices;
      if (!region.is_free(first, end) || region.has_idle(first, end)) continue;
      assign_bits(region.huge_pages, first, 1, true);
      return take(region, first, kHugePageSlices).start;
    }
  }
  return 0;
}

// Advice for a part of a huge page splits it.
void split(uintptr_t address) { os::advise(address, os::page_bytes(), os::kAdviseCold); }

struct DueRun : Range {
  size_t idle_slices;
  bool is_part_of_huge_page;
};

// Takes the slices from `first` on that are due, up to the end of their page table. Recent kernels
// free a page table only when all that it maps is given back in one call, so it takes that if it
// may.
DueRun take_run_from(Region& region, const uint64_t* due, size_t first) {
  const uintptr_t table = round_down(region.address_of(first), kHugePageBytes);
  const size_t table_end = region.slice_of(table + kHugePageBytes);
  size_t end = find_bit(due, first, min(table_end, region.slices), false);
  const size_t due_slices = end - first;
  if (table >= region.start && region.is_free(region.slice_of(table), table_end) &&
      !region.has_idle(region.slice_of(table), first) && !region.has_idle(end, table_end)) {
    first = region.slice_of(table);
    end = table_end;
  }
  return {{take(region, first, end - first).start, end - first},
          due_slices,
          region.forget_huge_page(table) && end - first != kHugePageSlices};
}

// Regions are gone through from the highest, and each one's slices from the lowest.
struct Cursor {
  uintptr_t region_start;
  size_t slice;
};

DueRun take_due_run(Cursor& cursor, bool all) {
  const os::Guard guard(lock);
  for (size_t position = position_of(cursor.region_start); position < region_count; ++position) {
    Region& region = regions[position];
    if (region.start != cursor.region_start) cursor = {region.start, 0};
    const uint64_t* due = all ? region.sets[kIdle].bits : region.long_idle;
    const size_t first = find_bit(due, cursor.slice, kRegionSlices, true);
    if (first != kRegionSlices) return take_run_from(region, due, first);
    if (all) continue;
    __builtin_memcpy(region.long_idle, region.sets[kIdle].bits, sizeof region.long_idle);
    region.growing_end = 0;
  }
  return {};
}

// The run counts as used meanwhile, so no other thread can take it.
void return_runs(size_t most_slices, bool all) {
  for (Cursor cursor{~uintptr_t{0}, 0}; most_slices != 0;) {
    const DueRun run = take_due_run(cursor, all);
    if (run.start == 0) return;
    if (run.is_part_of_huge_page) split(run.start);
    // This fails on locked memory, which then is not zero and so has to stay idle.
    const bool is_gone = os::advise(run.start, run.slices * kSliceBytes, MADV_DONTNEED);
    const os::Guard guard(lock);
    make_free(run.start, run.slices, !is_gone);
    if (is_gone) {
      returned_slices.add(run.idle_slices);
      most_slices = excess(most_slices, run.idle_slices);
    } else {
      cursor.slice = (run.start - cursor.region_start) / kSliceBytes + run.slices;
    }
  }
}

// Making an adopted run anonymous takes mappings, of which only the keeper knows how many are left.
void take_back(uintptr_t start, size_t slices, bool is_idle) {
  page_map::assign(start, slices, nullptr, page_map::kFreed);
  if (OAKUM_UNLIKELY(marks::end_use(start, slices * kSliceBytes))) {
    os::advise(start, slices * kSliceBytes, MADV_DONTNEED);
    return marks::set(Mark::kAbandoned, start, slices * kSliceBytes);
  }
  const os::Guard guard(lock);
  make_free(start, slices, is_idle);
}

uintptr_t forget_any_huge_page() {
  const os::Guard guard(lock);
  for (Region* region = regions; region != regions + region_count; ++region) {
    const size_t first = find_bit(region->huge_pages, 0, kRegionSlices, true);
    if (first != kRegionSlices && region->forget_huge_page(region->address_of(first))) {
      return region->address_of(first);
    }
  }
  return 0;
}

bool forget_huge_page(uintptr_t address) {
  const os::Guard guard(lock);
  return regions[position_of(address)].forget_huge_page(address);
}

}  // namespace

Run allocate(size_t slices) {
  OAKUM_ASSERT(slices != 0 && slices <= kRegionSlices);
  const os::Guard guard(lock);
  Run run = take_first_fit(kIdle, slices, slices);
  if (run.start == 0) run = take_first_fit(kFree, slices, slices);
  if (run.start == 0 && add_region(slices)) run = take_first_fit(kFree, slices, slices);
  return run;
}

Run allocate_idle(size_t slices, bool will_grow) {
  const size_t most_room = min(idle_slices.get(), kRegionSlices);
  if (slices > most_room) return {};
  const os::Guard guard(lock);
  if (!will_grow) return take_first_fit(kIdle, slices, slices);
  for (size_t room = most_room;; room = max(room * 3 / 4, slices)) {
    if (const Run run = take_first_fit(kIdle, slices, room); run.start != 0) {
      Region& region = regions[position_of(run.start)];
      region.growing_end = region.slice_of(run.start) + slices;
      return run;
    }
    if (room == slices) return {};
  }
}

// A heap that is full of holes fills those first.
uintptr_t allocate_huge_page() {
  const os::Guard guard(lock);
  if (const uintptr_t start = take_huge_page()) return start;
  const bool may_grow = mapped_slices - used_slices.get() < kRegionSlices / 2;
  return may_grow && add_region(kRegionSlices) ? take_huge_page() : 0;
}

void release(uintptr_t start, size_t slices) { take_back(start, slices, true); }

void discard(uintptr_t start, size_t slices) {
  take_back(start, slices, !os::advise(start, slices * kSliceBytes, MADV_DONTNEED));
}

// One by one, since they may lie in several regions.
void recover(uintptr_t start, size_t slices) {
  marks::clear(Mark::kAbandoned, start, slices * kSliceBytes);
  const os::Guard guard(lock);
  for (size_t slice = 0; slice < slices; ++slice) make_free(start + slice * kSliceBytes, 1, false);
}

bool has_room_for_region(size_t slices) {
  return slices <= kRegionSlices && idle_bytes() + slices * kSliceBytes <= idle_limit_bytes();
}

bool take_over(uintptr_t start, size_t slices) {
  keep_pages_small(start, slices);
  const os::Guard guard(lock);
  if (enter_region(start, slices) == nullptr) return false;
  page_map::assign(start, slices, nullptr, page_map::kFreed);
  make_free(start, slices, true);
  return true;
}

bool extend(uintptr_t start, size_t slices, size_t more_slices) {
  const os::Guard guard(lock);
  Region& region = regions[position_of(start)];
  const size_t first = region.slice_of(start) + slices;
  if (!region.is_free(first, first + more_slices)) return false;
  take(region, first, more_slices);
  region.growing_end = first + more_slices;
  return true;
}

bool has_more_room_elsewhere(uintptr_t start, size_t slices, size_t wanted_slices) {
  const os::Guard guard(lock);
  const Region& home = regions[position_of(start)];
  const size_t first = home.slice_of(start);
  const size_t room = home.end_of_idle(first + slices) - first;
  const size_t more = max(room + room / 4, 2 * wanted_slices);
  if (more > min(idle_slices.get(), kRegionSlices)) return false;
  for (size_t position = first_candidate[kIdle]; position < region_count; ++position) {
    if (regions[position].find(kIdle, more) != kRegionSlices) return true;
  }
  return false;
}

void return_idle(bool all) {
  // Bounded, since other threads may be freeing as fast as this returns.
  return_runs(idle_slices.get() + 1, all);
  for (Range region{}; (region = remove_free_region()).start != 0;) {
    os::unmap(region.start, region.slices * kSliceBytes);
  }
}

void return_some_idle(size_t bytes) { return_runs(slices_for(min(bytes, idle_bytes())), true); }

// Enough for a few of the largest runs, and never so much that it makes the process short.
size_t idle_limit_bytes() {
  return min(spare_bytes.get() / 4, max(8 * kRegionBytes, used_bytes()));
}

void set_spare_bytes(size_t bytes) { spare_bytes.set(bytes); }

void split_huge_page(uintptr_t address) {
  if (forget_huge_page(address)) split(address);
}

void split_huge_pages() {
  while (const uintptr_t page = forget_any_huge_page()) split(page);
}

size_t used_bytes() { return used_slices.get() * kSliceBytes; }
size_t idle_bytes() { return idle_slices.get() * kSliceBytes; }
size_t returned_bytes_total() { return returned_slices.get() * kSliceBytes; }

void check_invariants() {
  const os::Guard guard(lock);
  size_t used = 0;
  size_t idle = 0;
  for (size_t position = 0; position < region_count; ++position) {
    const Region& region = regions[position];
    OAKUM_ASSERT(position == 0 ||
                 region.start + region.slices * kSliceBytes <= regions[position - 1].start);
    used += region.slices;
    for (size_t word = 0; word < kWords; ++word) {
      const uint64_t free_bits = region.sets[kFree].bits[word];
      const uint64_t idle_bits = region.sets[kIdle].bits[word];
      OAKUM_ASSERT((idle_bits & ~free_bits) == 0 && (region.long_idle[word] & ~idle_bits) == 0);
      OAKUM_ASSERT(free_bits == 0 || position >= first_candidate[kFree]);
      OAKUM_ASSERT(idle_bits == 0 || position >= first_candidate[kIdle]);
      used -= __builtin_popcountll(free_bits);
      idle += __builtin_popcountll(idle_bits);
    }
  }
  OAKUM_ASSERT(used == used_slices.get() && idle == idle_slices.get());
}

}  // namespace oakum::heap::page_heap
