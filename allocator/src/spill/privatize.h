// Turns shared slices private.
#pragma once

#include "spill/arena.h"

namespace oakum {

// For the keeper. False if some stay shared.
bool privatize_slices(const arena::SpillRange& range, size_t first, size_t end);

// All that holds an object, so that parent and child each keep their own view. For the keeper, with
// every lock held. False if some of it had to stay shared.
bool privatize_all();

// In the child, after that failed: better that it crashes than that it writes to its parent's heap.
void write_protect_shared_slices();

// For the program's threads: the slices under a range that it is about to treat as anonymous
// memory. A private slice is never unmapped, and one under such a range is never merged or
// adopted. True if the range now maps the spill file privately, in part at least.
bool make_private(const void* start, size_t bytes);

}  // namespace oakum
