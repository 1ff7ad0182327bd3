// Runs of anonymous slices for the fast heap. A freed run stays in RAM for a second or two, in case
// it is wanted again, and then goes back to the kernel.
#pragma once

#include "heap/span.h"
#include "os/lock.h"

namespace oakum::heap::page_heap {

constexpr size_t kMaxRunBytes = 16 * kMiB;

struct Run {
  uintptr_t start;  // 0 when out of memory
  bool fresh;       // all zeroes, and not in RAM yet
};

extern os::Lock lock;

Run allocate(size_t slices);
void release(uintptr_t start, size_t slices);
// The same for a run that has few pages left, and gives the kernel those at once.
void discard(uintptr_t start, size_t slices);

// Grows a run in place, if the slices after it are free.
bool extend(uintptr_t start, size_t slices, size_t more_slices);

// Gives the kernel the runs that were already idle at the last call, or all idle runs.
void return_idle(bool all);
// Gives it about this much, however lately freed.
void return_some_idle(size_t bytes);

size_t used_bytes();
size_t idle_bytes();
size_t returned_bytes_total();

void check_invariants();

}  // namespace oakum::heap::page_heap
