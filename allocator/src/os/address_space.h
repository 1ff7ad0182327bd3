// Where oakum may put the mappings whose addresses it picks itself.
#pragma once

#include "os/file.h"

namespace oakum::os::address_space {

// Only the first call counts. It comes before any such mapping.
void survey(const File& maps);

// While the library loads: the program's runtime is going to map a heap below the program.
void expect_low_heap();

// Programs take the first line of /proc/self/maps for their executable. If it was, and there is
// room above it, this is its address. Otherwise it is 0.
uintptr_t floor();

// From the floor to the main stack. The kernel fills that from the top.
size_t room_bytes();

}  // namespace oakum::os::address_space
