// heap/ hands out memory: the fast heap (page_heap, thread_heap, large) and the watched heap
// (arena, pool). It depends on base/ and os/, and knows nothing of sites or of when to spill.
#pragma once

#include "base/basics.h"

namespace oakum::heap {

// Both heaps deal in aligned slices. A slice is a whole number of pages on every supported kernel.
constexpr size_t kSliceShift = 16;
constexpr size_t kSliceBytes = size_t{1} << kSliceShift;

constexpr size_t kMinAlignment = 16;
constexpr size_t kMaxTinyBytes = 1024;
constexpr size_t kMaxSmallBytes = 32 * kKiB;

// Steps of 16 bytes up to 256, then eight classes to each doubling.
using SizeClass = uint32_t;
constexpr SizeClass kLargeClass = 0;
constexpr SizeClass kClassCount = 73;

constexpr SizeClass class_of(size_t bytes) {
  if (bytes <= 256) return max<size_t>(bytes + 15, 16) / 16;
  if (bytes > kMaxSmallBytes) return kLargeClass;
  const size_t doubling = 63 - __builtin_clzll(bytes - 1);
  return 8 * doubling + ((bytes - 1) >> (doubling - 3)) - 55;
}

// A size in the smallest class that has room for `bytes`, and whose every slot has the alignment.
// Steps between classes are powers of two, so the class of any multiple of it will do.
constexpr size_t size_in_aligned_class(size_t bytes, size_t alignment) {
  return (bytes - (bytes != 0 ? 1 : 0)) | (alignment - 1) | (kMinAlignment - 1);
}

struct ClassTables {
  uint8_t of_tiny[kMaxTinyBytes / 16 + 1];
  uint32_t slot_bytes[kClassCount];
};

inline constexpr ClassTables kClassTables = [] {
  ClassTables tables{};
  for (size_t bytes = 0; bytes <= kMaxSmallBytes; bytes += 16) {
    if (bytes <= kMaxTinyBytes) tables.of_tiny[bytes / 16] = class_of(bytes);
    tables.slot_bytes[class_of(bytes)] = bytes;
  }
  return tables;
}();
static_assert(class_of(kMaxSmallBytes) == kClassCount - 1);

constexpr size_t slot_bytes_of(SizeClass size_class) { return kClassTables.slot_bytes[size_class]; }

constexpr size_t slices_for(size_t bytes) { return (bytes + kSliceBytes - 1) >> kSliceShift; }

// A span holds at least eight slots.
constexpr size_t span_slices_of(SizeClass size_class) {
  return slices_for(8 * slot_bytes_of(size_class));
}

// realloc moves a small object when it outgrows its slot, or would waste most of it.
constexpr bool keeps_its_slot(size_t bytes, size_t slot_bytes) {
  return bytes <= slot_bytes && bytes + 32 >= slot_bytes / 2;
}

// Large objects are counted, and usable, in whole 4 KiB.
constexpr size_t large_bytes_for(size_t bytes) { return round_up(max<size_t>(bytes, 1), 4 * kKiB); }

}  // namespace oakum::heap
