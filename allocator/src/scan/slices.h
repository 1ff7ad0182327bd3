// Finds the heap's part of a range of addresses, by the page map.
#pragma once

#include "heap/page_map.h"

namespace oakum::scan {

// The span that begins at a slice, or null. One that is half entered or half withdrawn has no
// object.
inline const heap::Span* span_starting_at(uintptr_t slice) {
  const heap::Span* span = heap::page_map::span_of(slice);
  return span != nullptr && span->start == slice ? span : nullptr;
}

// The first slice in [from, end) that begins a span or is free; otherwise `end`.
inline uintptr_t next_heap_slice(uintptr_t from, uintptr_t end) {
  constexpr uintptr_t kLeafBytes = heap::page_map::kFanOut * heap::kSliceBytes;
  const uintptr_t limit = min(end, heap::page_map::kFanOut * kLeafBytes);
  for (uintptr_t slice = round_up(min(from, limit), heap::kSliceBytes); slice < limit;) {
    if (heap::page_map::leaf_of(slice) == nullptr) {
      slice = round_down(slice, kLeafBytes) + kLeafBytes;
    } else if (span_starting_at(slice) != nullptr ||
               heap::page_map::tag_of(slice) == heap::page_map::kFreed) {
      return slice;
    } else {
      slice += heap::kSliceBytes;
    }
  }
  return end;
}

}  // namespace oakum::scan
