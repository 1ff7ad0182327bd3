// slow_path/ is where an allocation meets the features: all that the fast paths in entry/ cannot
// do. Nothing here touches errno.
#pragma once

#include "heap/large.h"
#include "sites/stack_walk.h"

namespace oakum::slow_path {

struct Allocation {
  void* object;  // null when out of memory
  bool zeroed;
};

// `alignment` is a power of two. `will_grow` marks the result of a growing realloc.
Allocation allocate(size_t bytes, size_t alignment, const sites::Frame& caller,
                    bool will_grow = false);

// Null for another allocator's pointer. Aborts on one of ours that cannot be live.
heap::Span* find_span(const void* object);

inline size_t usable_bytes(const heap::Span* span) {
  return span->slot_bytes - heap::large::offset_in(span);
}

// Zeroes a new object by giving its pages back. False unless it is a run of the page heap.
bool drop_pages(void* object);

void release(heap::Span* span, void* object);

// Returns null, and leaves the object alone, when out of memory.
void* reallocate(heap::Span* span, void* object, size_t bytes, const sites::Frame& caller);

}  // namespace oakum::slow_path
