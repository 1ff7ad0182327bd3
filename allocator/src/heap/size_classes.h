// heap/ hands out memory: the fast heap (page_heap, thread_heap, large) and the watched heap
// (arena, pool). It depends on base/ and os/, and knows nothing of sites or of when to spill.
#pragma once

#include "base/basics.h"

namespace oakum::heap {

// Both heaps deal in aligned slices. A slice is a whole number of pages on every supported kernel.
constexpr size_t kSliceShift = 16;
constexpr size_t kSliceBytes = size_t{1} << kSliceShift;

constexpr size_t kMinAlignment = 16;
constexpr size_t kMaxSmallBytes = 32 * kKiB;

// Steps of 16 bytes up to 256, then eight classes to each doubling. From kHeaderClassesFromBytes on
// there is a ninth, for a power of two with a header: a database's page, or a network buffer.
using SizeClass = uint32_t;
constexpr SizeClass kLargeClass = 0;
constexpr SizeClass kClassCount = 76;
constexpr size_t kHeaderClassesFromBytes = 4 * kKiB;

// The last size in the same eighth of a doubling.
constexpr size_t end_of_step(size_t bytes) {
  return bytes | ~size_t{0} >> 4 >> __builtin_clzll(bytes);
}

struct ClassTables {
  uint32_t slot_bytes[kClassCount];
  uint8_t of_size[kMaxSmallBytes / kMinAlignment + 1];
};

inline constexpr ClassTables kClassTables = [] {
  ClassTables tables{};
  SizeClass size_class = 1;
  for (size_t bytes = 0; bytes < kMaxSmallBytes; tables.slot_bytes[size_class++] = bytes) {
    // An odd number of units, so that no aligned size wants it.
    const size_t with_header = bytes + max<size_t>(bytes / 32, 256) + kMinAlignment;
    const bool takes_header = bytes >= kHeaderClassesFromBytes && is_power_of_two(bytes);
    bytes = takes_header ? with_header : end_of_step(bytes | (kMinAlignment - 1)) + 1;
  }
  size_class = 1;
  for (size_t bytes = 0; bytes <= kMaxSmallBytes; bytes += kMinAlignment) {
    if (bytes > tables.slot_bytes[size_class]) ++size_class;
    tables.of_size[bytes / kMinAlignment] = size_class;
  }
  return tables;
}();
static_assert(kClassTables.slot_bytes[kClassCount - 1] == kMaxSmallBytes);

constexpr SizeClass class_of(size_t bytes) {
  return OAKUM_LIKELY(bytes <= kMaxSmallBytes) ? kClassTables.of_size[(bytes + 15) / 16]
                                               : kLargeClass;
}

// A size in the smallest class that has room for `bytes`, and whose every slot has the alignment.
// Steps are powers of two, so the class at the end of any multiple's step will do.
constexpr size_t size_in_aligned_class(size_t bytes, size_t alignment) {
  const size_t size = (bytes - (bytes != 0 ? 1 : 0)) | (alignment - 1) | (kMinAlignment - 1);
  const bool may_take_header = size >= kHeaderClassesFromBytes && alignment > kMinAlignment;
  return OAKUM_UNLIKELY(may_take_header) ? end_of_step(size) : size;
}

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
