// Has the program stand still for a sweep. For the keeper.
#pragma once

#include "heap/quarantine_bitmap.h"

namespace oakum::sweeper {

struct Result {
  const char* failure;  // null if the batch's bitmaps now tell what is pointed at
  bool needs_snapshot;  // whose marker can read what a sweep could not
};

// For each new keeper. Its files may be out of reach later, after setuid.
void open();
// With `is_parked`, the program's only thread is standing still already.
Result run(heap::QuarantineBitmap* batch, bool is_parked, uint64_t most_bytes);
uint64_t cpu_ns();

}  // namespace oakum::sweeper
