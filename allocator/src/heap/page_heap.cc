#include "heap/page_heap.h"

#include "base/bitmap.h"
#include "heap/metadata.h"
#include "heap/page_map.h"
#include "os/memory.h"
#include "os/report.h"

namespace oakum::heap::page_heap {

os::Lock lock;

namespace {

constexpr size_t kRegionBytes = 32 * kMiB;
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
};

// Sorted by address, highest first, which is usually oldest first.
Region* regions;
size_t region_count;
size_t region_capacity;
// No region before this one has a slice in the set.
size_t first_candidate[kSetCount];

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
  return {region.start + first * kSliceBytes, were_idle == 0};
}

Run take_first_fit(SetIndex set, size_t slices) {
  for (size_t position = first_candidate[set]; position < region_count; ++position) {
    SliceSet& candidates = regions[position].sets[set];
    const size_t first = candidates.find(slices);
    if (first != kRegionSlices) return take(regions[position], first, slices);
    if (candidates.longest_run_bound == 0 && position == first_candidate[set]) {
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

// Regions start small, because all of one counts against RLIMIT_AS and is locked by mlockall.
bool add_region(size_t least_slices) {
  const size_t slices = clamp(max(least_slices, 3 * used_slices.get()),
                              kFirstRegionBytes / kSliceBytes, kRegionSlices);
  const size_t bytes = slices * kSliceBytes;
  if (region_count == region_capacity && !grow_directory()) return false;
  const uintptr_t start = os::map_anonymous(bytes, kSliceBytes);
  if (start == 0) return false;
  if (!page_map::cover(start, bytes)) {
    os::unmap(start, bytes);
    return false;
  }
  // With huge pages set to "always", each touched slice would otherwise cost 2 MiB.
  os::advise(start, bytes, MADV_NOHUGEPAGE);
  const size_t position = position_of(start);
  __builtin_memmove(regions + position + 1, regions + position,
                    (region_count++ - position) * sizeof(Region));
  regions[position] = {.start = start, .slices = slices, .sets = {}, .long_idle = {}};
  add_to_set(position, kFree, 0, slices);
  return true;
}

void unmap_free_regions() {
  size_t kept = 0;
  for (size_t position = 0; position < region_count; ++position) {
    const Region& region = regions[position];
    if (find_bit(region.sets[kFree].bits, 0, region.slices, false) != region.slices ||
        find_bit(region.sets[kIdle].bits, 0, kRegionSlices, true) != kRegionSlices) {
      regions[kept++] = region;
      continue;
    }
    page_map::assign(region.start, region.slices, nullptr, page_map::kUnmapped);
    os::unmap(region.start, region.slices * kSliceBytes);
    first_candidate[kIdle] = first_candidate[kFree] = 0;
  }
  region_count = kept;
}

// Recent kernels free a page table only when all that it maps is given back in one call.
void return_page_table(const Region& region, size_t slice) {
  constexpr size_t kTableBytes = 2 * kMiB;
  const uintptr_t start = round_down(region.start + slice * kSliceBytes, kTableBytes);
  if (start < region.start) return;
  const size_t first = (start - region.start) / kSliceBytes;
  const size_t end = first + kTableBytes / kSliceBytes;
  if (end <= region.slices && find_bit(region.sets[kFree].bits, first, end, false) == end &&
      find_bit(region.sets[kIdle].bits, first, end, true) == end) {
    os::advise(start, kTableBytes, MADV_DONTNEED);
  }
}

// Handles one run that starts at or below `below`, highest region first. False if none is left.
bool return_one_run(uintptr_t& below, bool all) {
  const os::Guard guard(lock);
  for (size_t position = position_of(below); position < region_count; ++position) {
    Region& region = regions[position];
    below = region.start;
    const uint64_t* due = all ? region.sets[kIdle].bits : region.long_idle;
    const size_t first = find_bit(due, 0, kRegionSlices, true);
    if (first == kRegionSlices) {
      __builtin_memcpy(region.long_idle, region.sets[kIdle].bits, sizeof region.long_idle);
      continue;
    }
    // Short runs, because the lock is held meanwhile.
    const size_t slices = find_bit(due, first, min(first + 16, kRegionSlices), false) - first;
    assign_bits(region.long_idle, first, slices, false);
    // This fails on locked memory, which then is not zero and so has to stay idle.
    if (!os::advise(region.start + first * kSliceBytes, slices * kSliceBytes, MADV_DONTNEED)) {
      below = region.start - 1;
      return true;
    }
    assign_bits(region.sets[kIdle].bits, first, slices, false);
    idle_slices.subtract(slices);
    returned_slices.add(slices);
    return_page_table(region, first);
    return true;
  }
  unmap_free_regions();
  return false;
}

void take_back(uintptr_t start, size_t slices, bool is_idle) {
  page_map::assign(start, slices, nullptr, page_map::kFreed);
  const os::Guard guard(lock);
  const size_t position = position_of(start);
  const size_t first = (start - regions[position].start) / kSliceBytes;
  OAKUM_ASSERT(find_bit(regions[position].sets[kFree].bits, first, first + slices, true) ==
               first + slices);
  add_to_set(position, kFree, first, slices);
  used_slices.subtract(slices);
  if (!is_idle) return;
  add_to_set(position, kIdle, first, slices);
  idle_slices.add(slices);
}

}  // namespace

Run allocate(size_t slices) {
  OAKUM_ASSERT(slices != 0 && slices * kSliceBytes <= kMaxRunBytes);
  const os::Guard guard(lock);
  Run run = take_first_fit(kIdle, slices);
  if (run.start == 0) run = take_first_fit(kFree, slices);
  if (run.start == 0 && add_region(slices)) run = take_first_fit(kFree, slices);
  return run;
}

void release(uintptr_t start, size_t slices) { take_back(start, slices, true); }

void discard(uintptr_t start, size_t slices) {
  take_back(start, slices, !os::advise(start, slices * kSliceBytes, MADV_DONTNEED));
}

bool extend(uintptr_t start, size_t slices, size_t more_slices) {
  const os::Guard guard(lock);
  Region& region = regions[position_of(start)];
  const size_t first = (start - region.start) / kSliceBytes + slices;
  const size_t end = first + more_slices;
  if (end > kRegionSlices || find_bit(region.sets[kFree].bits, first, end, false) != end) {
    return false;
  }
  take(region, first, more_slices);
  return true;
}

void return_idle(bool all) {
  // Bounded, since other threads may be freeing as fast as this returns.
  size_t runs_left = idle_slices.get() + 1;
  for (uintptr_t below = ~uintptr_t{0}; runs_left != 0 && return_one_run(below, all);) --runs_left;
}

void return_some_idle(size_t bytes) {
  const size_t goal = returned_bytes_total() + min(bytes, idle_bytes());
  for (uintptr_t below = ~uintptr_t{0}; returned_bytes_total() < goal;) {
    if (!return_one_run(below, true)) return;
  }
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
