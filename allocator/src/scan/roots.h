// The program's memory outside the heap: stacks, thread-local data, modules' data, its own
// mappings.
#pragma once

#include "base/callback.h"
#include "os/file.h"
#include "scan/mappings.h"

namespace oakum::scan {

using RangeVisitor = Callback<uintptr_t /*start*/, uintptr_t /*end*/>;

// Visits the pages of a private range that were ever written. `page_map` is /proc/self/pagemap.
// False if the kernel will not say.
bool for_each_written(const os::File& page_map, uintptr_t start, uintptr_t end, RangeVisitor visit);

// Visits every page outside the heap that may hold one of the program's pointers, and none that
// would have to be brought into RAM for it. False if there are some that it cannot read.
bool for_each_root(const Mappings& mappings, const os::File& page_map, RangeVisitor visit);

}  // namespace oakum::scan
