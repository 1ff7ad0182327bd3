// Fast-heap objects that have a span to themselves.
#pragma once

#include "heap/span.h"

namespace oakum::heap {

struct LargeSpan : Span {
  bool sampled;
};

namespace large {

// Null when out of memory. `fresh` tells whether the object is all zeroes.
LargeSpan* allocate(size_t bytes, size_t alignment, bool& fresh);
void release(LargeSpan* span);

// Resizes without copying, if it can. A huge object may move.
bool resize(LargeSpan* span, size_t bytes);

size_t live_bytes();
size_t huge_bytes();

}  // namespace large

}  // namespace oakum::heap
