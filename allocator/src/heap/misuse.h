// Double and invalid frees, which abort the program before they can corrupt its heap.
#pragma once

#include "heap/quarantine_bitmap.h"
#include "heap/small_span.h"
#include "os/report.h"

namespace oakum::heap::misuse {

[[noreturn]] OAKUM_NOINLINE inline void report_double_free() { os::die("free(): double free"); }
[[noreturn]] OAKUM_NOINLINE inline void report_invalid_pointer() {
  os::die("free(): invalid pointer");
}

// Searches every list that the slot could be in, which is slow.
void abort_if_listed(const SmallSpan* span, const FreeSlot* slot);

// Aborts unless `address` is the start of one of the span's first `slots`. Returns which.
OAKUM_INLINE size_t checked_index(const Span* span, uintptr_t address, size_t slots) {
  const size_t index = slot_of(span, address);
  if (OAKUM_UNLIKELY(span->start + index * span->slot_bytes != address || index >= slots)) {
    report_invalid_pointer();
  }
  return index;
}

// Aborts unless the slot holds a live object. It reads the slot, so it is not for a shelved span.
OAKUM_INLINE void check_slot(const SmallSpan* span, const FreeSlot* slot) {
  checked_index(span, address_of(slot), span->capacity);
  if (OAKUM_UNLIKELY(slot->looks_free())) abort_if_listed(span, slot);
}

// The same for an object of any kind, before it is resized.
void check_object(Span* span, const void* object);

// For an address in no span: aborts if it is where one of our objects was.
void check_foreign(uintptr_t address);

}  // namespace oakum::heap::misuse
