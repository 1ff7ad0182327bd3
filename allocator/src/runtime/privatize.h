// Turns shared slices private when something other than ageing needs it. For the keeper.
#pragma once

#include "base/basics.h"

namespace oakum::runtime {

// All that holds an object, so that parent and child each keep their own view. Every lock is held.
// False if some of it had to stay shared.
bool privatize_for_fork();

// The slices under a range whose protection the program is about to change. Private slices are
// never remapped or unmapped, so the change lasts.
void privatize_range(uintptr_t start, size_t bytes);

}  // namespace oakum::runtime
