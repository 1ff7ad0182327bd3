// Sparse spans that nobody has allocated from for a while. On the shelf, a span's free slots are a
// bitmap instead of a list, so their bytes mean nothing and a free writes to no page. That is what
// lets the keeper give back or merge its pages.
#pragma once

#include "heap/small_span.h"
#include "os/lock.h"

namespace oakum::heap {

// What the keeper's record of a span shares with the heap. The record outlives the span's stay on
// the shelf for as long as the span maps an image.
struct ShelfTicket {
  Span* span;  // null once it is destroyed; under the shelf's lock
  // Written under the lock, and read in a pause without it. It is cleared before the span is used
  // or destroyed, so a pause that finds it set has the span's free slots to itself.
  std::atomic<bool> shelved;
  std::atomic<bool> maps_a_file;  // set in a pause that found `shelved` set
  Published<uint16_t> live_slots;
};

namespace shelf {

extern os::Lock lock;

// For the keeper, as the span's holder. False if the span is empty, or memory is short.
bool put(SmallSpan* span, ShelfTicket* ticket);

// The span that was shelved last, with its free list restored and no home; or null.
SmallSpan* take(SizeClass size_class);

// Both abort if the slot is free, and return false if the span has left the shelf meanwhile.
bool release(SmallSpan* span, FreeSlot* slot);
bool check_is_live(const SmallSpan* span, const FreeSlot* slot);

// How many spans have ever been put there.
uint32_t shelvings(SizeClass size_class);

// Before a span with a ticket is destroyed. False if its slices could not be made plain again.
bool forget(SmallSpan* span);

}  // namespace shelf

}  // namespace oakum::heap
