// What the marker tells the keeper of each watched span, for reclaim.
#pragma once

#include "scan/marker.h"
#include "scan/verdict.h"

namespace oakum::runtime::reclaim {

// Followed by two bitmaps of the span's size: its unreachable objects, then those of them that are
// abandoned. An abandoned object may be freed, and only other abandoned objects point to it.
struct SpanVerdict {
  uint64_t start;
};

// Whether the span's suspects may be freed. It takes no lock, so the marker can ask too.
bool is_eligible(const heap::WatchedSpan* span, Millis now);

// In the marker, for the snapshot taken at `now`.
void write_verdict(scan::Marker& marker, scan::VerdictWriter& verdict, Millis now);

}  // namespace oakum::runtime::reclaim
