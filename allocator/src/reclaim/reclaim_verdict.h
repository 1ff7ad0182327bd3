// What the marker tells the keeper of each watched span, for reclaim.
#pragma once

#include "scan/marker.h"
#include "scan/verdict.h"

namespace oakum::reclaim {

// The records come in this order. An object *holds* those that would be freed if it did not point
// to them.
enum Tag : uint16_t { kClasses, kPremise, kSpan };

// For the lost objects of the fast heap.
struct ClassVerdict {
  uint64_t held_bytes[heap::kClassCount];
};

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

}  // namespace oakum::reclaim
