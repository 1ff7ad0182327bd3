// The process's mappings, as /proc/self/smaps describes them.
#pragma once

#include "scan/array.h"

namespace oakum::scan {

struct Mapping {
  uintptr_t start;
  uintptr_t end;
  bool is_readable : 1;  // without a protection key
  bool has_key : 1;
  bool is_shared : 1;     // and could be written
  bool is_on_disk : 1;    // it maps a file that is no memory file
  bool is_device : 1;     // reading it might do something
  bool is_droppable : 1;  // the kernel may zero it at any time
  bool was_written : 1;   // it has pages of its own, in RAM or in swap
  bool has_swapped : 1;
  bool is_not_forked : 1;  // MADV_DONTFORK
  bool is_wiped : 1;       // MADV_WIPEONFORK
};

using Mappings = Array<Mapping>;

// In rising order. The kernel walks every page table for this. False on failure.
bool read_mappings(Mappings& mappings);

// The sum of all mappings' sizes, which is quick to learn; 0 on failure.
size_t mapped_bytes();

}  // namespace oakum::scan
