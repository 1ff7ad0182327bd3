// Fast-heap objects that have a span to themselves.
#pragma once

#include "heap/span.h"

namespace oakum::heap {

struct LargeSpan : Span {
  bool sampled;
  uint16_t sampled_object;  // from 1; see usage/sampled_objects.h
};

namespace large {

// Null when out of memory. `fresh` tells whether the object is all zeroes.
LargeSpan* allocate(size_t bytes, size_t alignment, bool& fresh);
void release(LargeSpan* span);

// Resizes without copying, if it can. A huge object may move.
bool resize(LargeSpan* span, size_t bytes);

// The next are for the quarantine, under which an object never gives up an address while it lives.
// Resizes it within its own slices.
void resize_within(LargeSpan* span, size_t bytes);
// Moves a huge object's pages into a larger one, and leaves its own addresses mapped. False if it
// has to be copied after all.
bool move_pages(const Span* from, const Span* to);
// Lets a pointer into any part of it find the span. False when out of memory.
bool publish_all_slices(LargeSpan* span);
// All but the first, where a program that walks a list of blocks after freeing one looks. The rest
// read as zeroes from then on. False for locked memory.
bool give_back_pages(const LargeSpan* span);
void count_quarantined(size_t bytes);
void release_quarantined(LargeSpan* span, bool gave_back_pages);

// The next are for a sampled object: a huge object, of any size, in a mapping that the caller
// keeps. It counts for its slot alone. False when out of memory.
bool adopt(uintptr_t start, size_t slot_bytes, uint16_t sampled_object);
void resize_adopted(LargeSpan* span, size_t slot_bytes);
// Forgets the object, and leaves its mapping.
void disown(LargeSpan* span);
// Makes it an ordinary huge object, which takes the mapping over.
void naturalize(LargeSpan* span);

size_t live_bytes();
size_t huge_bytes();

}  // namespace large

}  // namespace oakum::heap
