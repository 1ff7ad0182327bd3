// A span's quarantined objects: those that the program has freed, and that stay allocated until a
// mark finds no pointer to them. See docs/reclaim-and-quarantine.md.
#pragma once

#include "base/bitmap.h"
#include "heap/span.h"
#include "os/lock.h"

namespace oakum::heap {

// Made at its span's first quarantined free, and dropped with the span. Four bitmaps follow it,
// each with a bit for a slot. All but the first, like the links of a batch, are the keeper's.
struct QuarantineBitmap {
  Span* span;
  QuarantineBitmap* next;
  QuarantineBitmap* previous;
  QuarantineBitmap* next_in_batch;
  QuarantineBitmap* next_unscanned;  // for a sweep
  uint16_t words;                    // in each bitmap
  bool has_unscanned;
  bool gave_back_pages;  // of its one large object; written before the bit is set

  // Release and acquire pass an object from the thread that frees it to the keeper.
  std::atomic<uint64_t>* freed() { return reinterpret_cast<std::atomic<uint64_t>*>(this + 1); }
  // Freed before the mark began, and with no pointer found so far.
  uint64_t* sealed() { return reinterpret_cast<uint64_t*>(this + 1) + words; }
  // The mark found a pointer.
  uint64_t* held() { return sealed() + words; }
  // So did the mark before it.
  uint64_t* held_before() { return held() + words; }

  // False if it was there already. The keeper may destroy the span from here on.
  OAKUM_INLINE bool admit(size_t slot) {
    const uint64_t bit = uint64_t{1} << (slot % 64);
    return (freed()[slot / 64].fetch_or(bit, kRelease) & bit) == 0;
  }

  bool holds(size_t slot) { return (freed()[slot / 64].load(kRelaxed) >> (slot % 64) & 1) != 0; }

  size_t count(const uint64_t* bits) const {
    size_t total = 0;
    for (size_t word = 0; word < words; ++word) total += count_bits(bits[word]);
    return total;
  }
};

namespace quarantined {

// glibc may unmap an object of this size when it is freed. So no program can count on its bytes,
// and one may have left a guard page in it: the keeper never touches them.
constexpr size_t kUntouchedFromBytes = 128 * kKiB;

extern os::Lock lock;

// Null if nothing in the span was ever quarantined.
OAKUM_INLINE QuarantineBitmap* of(const Span* span) {
  return __atomic_load_n(&span->quarantine_bitmap, __ATOMIC_ACQUIRE);
}

// Whether the object at `address` is in quarantine. Takes no lock.
inline bool holds(const Span* span, uintptr_t address) {
  QuarantineBitmap* bitmap = of(span);
  const size_t slot = slot_of(span, address);
  return bitmap != nullptr && slot < size_t{bitmap->words} * 64 && bitmap->holds(slot);
}

// Null when out of memory.
QuarantineBitmap* ensure(Span* span);
// Before a span is destroyed.
void drop(Span* span);

// The caller holds the lock.
QuarantineBitmap* first();

}  // namespace quarantined

}  // namespace oakum::heap
