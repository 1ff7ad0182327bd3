#pragma once

#include "heap/size_classes.h"

namespace oakum::heap {

enum class SpanKind : uint8_t {
  kSmall,    // slots owned by a thread
  kLocked,   // slots of the locked heap
  kLarge,    // one object from the page heap
  kHuge,     // one object with a mapping of its own
  kWatched,  // slots or one object of a pool: in the spill file, or placed
};

struct QuarantineBitmap;

// A run of slices. Its record lives outside them, so that no bookkeeping touches a cold page.
struct Span {
  uintptr_t start;
  size_t slot_bytes;
  uint32_t slices;
  SpanKind kind;
  uint8_t size_class;
  uint16_t capacity;
  QuarantineBitmap* quarantine_bitmap;

  size_t bytes() const { return size_t{slices} << kSliceShift; }
  uintptr_t end() const { return start + bytes(); }
};

struct Inverses {
  uint64_t of_class[kClassCount];
};

inline constexpr Inverses kInverses = [] {
  Inverses inverses{};
  for (SizeClass size_class = 1; size_class < kClassCount; ++size_class) {
    inverses.of_class[size_class] = (uint64_t{1} << 40) / slot_bytes_of(size_class) + 1;
  }
  return inverses;
}();

// The slot that an address in the span lies in, without a division. 0 for a large object.
OAKUM_INLINE size_t slot_of(const Span* span, uintptr_t address) {
  return (address - span->start) * kInverses.of_class[span->size_class] >> 40;
}

}  // namespace oakum::heap
