// Huge pages for the spans of small objects, while the heap is growing fast.
//
// A huge page is in RAM whole, so it goes only to spans that will be used throughout, and only one
// is ever partly handed out. A leak grows slowly, so its pages stay small and can go cold alone.
#pragma once

#include "base/basics.h"

namespace oakum::heap::huge_reserve {

// For a span that is about to be filled: one slice of zeroes, already in RAM. 0 if the page heap
// should provide it.
uintptr_t take_slice();

// Off at first, since it takes the keeper to give back what is left over.
void allow(bool allowed);
// For the keeper: gives up what is left, unless a slice was taken since the last call.
void review();

}  // namespace oakum::heap::huge_reserve
