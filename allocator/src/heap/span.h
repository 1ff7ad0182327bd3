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

struct Ward;

// A run of slices. Its record lives outside them, so that no bookkeeping touches a cold page.
struct Span {
  uintptr_t start;
  size_t slot_bytes;
  uint32_t slices;
  SpanKind kind;
  uint8_t size_class;
  uint16_t capacity;
  Ward* ward;  // see ward.h

  size_t bytes() const { return size_t{slices} << kSliceShift; }
  uintptr_t end() const { return start + bytes(); }
};

}  // namespace oakum::heap
