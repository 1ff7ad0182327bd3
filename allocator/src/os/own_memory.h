// The allocator's mappings that hold none of the program's objects. They are listed so that a scan
// does not take the addresses in them for pointers. One that misses the list only keeps too much.
#pragma once

#include "os/syscall.h"

namespace oakum::os::own_memory {

// Zeroed private memory in small pages, or 0.
uintptr_t map(size_t bytes);
void unmap(uintptr_t start, size_t bytes);

// Lists a mapping that was made otherwise. It must end by unmap().
void adopt(uintptr_t start, size_t bytes);

struct Range {
  uintptr_t start;
  uintptr_t end;
};

// In no order, and some are empty. The library's own data is among them.
size_t count();
Range range(size_t index);

}  // namespace oakum::os::own_memory
