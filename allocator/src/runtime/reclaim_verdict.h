// What the marker tells the keeper of each watched span, for reclaim.
#pragma once

#include "scan/marker.h"
#include "scan/verdict.h"

namespace oakum::runtime::reclaim {

// The records come in this order, and are told apart by their sizes. An object *holds* those that
// would be freed if it did not point to them.

// For the lost objects of the fast heap.
struct ClassVerdict {
  uint64_t held_bytes[heap::kClassCount];
};
static_assert(sizeof(ClassVerdict) % 16 != 0, "a SpanVerdict could have this size");

// A span with abandoned objects. What they point to was judged as if they were gone.
struct Premise {
  uint64_t start;
};

// Followed by two bitmaps of the span's size: its unreachable objects, then those of them that are
// abandoned. An abandoned object may be freed, and only other abandoned objects point to it.
struct SpanVerdict {
  uint64_t start;
  uint64_t held_bytes;
};

// Whether the span's suspects may be freed. It takes no lock, so the marker can ask too.
bool is_eligible(const heap::WatchedSpan* span, Millis now);

// In the marker, for the snapshot taken at `now`.
void write_verdict(scan::Marker& marker, scan::VerdictWriter& verdict, Millis now);

}  // namespace oakum::runtime::reclaim
