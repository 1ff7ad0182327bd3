// Runs of anonymous slices for the fast heap. A freed run stays in RAM for a second or two, in case
// it is wanted again, and then goes back to the kernel. No lock is held while it does.
#pragma once

#include "heap/span.h"
#include "os/lock.h"

namespace oakum::heap::page_heap {

// A larger object usually has a mapping of its own.
constexpr size_t kMaxRunBytes = 16 * kMiB;
constexpr size_t kRegionBytes = 32 * kMiB;
constexpr size_t kHugePageBytes = 2 * kMiB;
constexpr size_t kHugePageSlices = kHugePageBytes / kSliceBytes;

struct Run {
  uintptr_t start;  // 0 when out of memory
  bool fresh;       // all zeroes, and not in RAM yet
};

extern os::Lock lock;

Run allocate(size_t slices);
// Only if all of the run is idle. One that will grow gets about the most room after it.
Run allocate_idle(size_t slices, bool will_grow);
// An aligned run that is not in RAM, for the caller to make a huge page of; or 0.
uintptr_t allocate_huge_page();
void release(uintptr_t start, size_t slices);
// The same for a run that has few pages left, and gives the kernel those at once.
void discard(uintptr_t start, size_t slices);
// Either leaves an adopted run abandoned. This takes its slices back, once they are anonymous.
void recover(uintptr_t start, size_t slices);

// Makes a mapping an idle region. False when out of memory.
bool has_room_for_region(size_t slices);
bool take_over(uintptr_t start, size_t slices);

// Grows a run in place, if the slices after it are free.
bool extend(uintptr_t start, size_t slices, size_t more_slices);
// Whether it could grow much further on idle slices if it moved.
bool has_more_room_elsewhere(uintptr_t start, size_t slices, size_t wanted_slices);

// Gives the kernel the runs that were already idle at the last call, or all idle runs.
void return_idle(bool all);
// Gives it about this much, however lately freed.
void return_some_idle(size_t bytes);

// How much may be idle while the heap takes more from the kernel. It is 0 without a keeper.
size_t idle_limit_bytes();
void set_spare_bytes(size_t bytes);

// The kernel frees no part of a huge page until it is split. So this comes before any other code
// gives back or replaces a run's pages.
void split_huge_page(uintptr_t address);
void split_huge_pages();

size_t used_bytes();
size_t idle_bytes();
size_t returned_bytes_total();

void check_invariants();

}  // namespace oakum::heap::page_heap
