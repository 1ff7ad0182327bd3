#pragma once

#include "base/list.h"
#include "heap/marks.h"
#include "heap/small_span.h"

namespace oakum::heap {

// Picks out of lists the spans that have stayed sparse and unused. It works a few spans at a time,
// so that a list's owner never waits long, and turns the list once round, so that it needs no
// cursor into a list that changes meanwhile.
struct Sieve {
  static constexpr size_t kSpansAtOnce = 32;

  uint32_t pass;  // differs from that of the last time round
  uint32_t now;   // in milliseconds
  uint32_t patience;
  SmallSpan* caught[kSpansAtOnce];  // whoever runs the sieve is their holder
  size_t caught_count;

  // True once every span in the list has been seen.
  bool sift(List<SmallSpan>& spans) {
    for (size_t seen = caught_count; seen < kSpansAtOnce; ++seen) {
      SmallSpan* span = spans.front();
      if (span == nullptr || span->last_pass == pass) return true;
      span->last_pass = pass;
      spans.remove(span);
      if (is_due(span)) {
        span->home.set(nullptr);
        caught[caught_count++] = span;
      } else {
        spans.push_back(span);
      }
    }
    return false;
  }

 private:
  bool is_due(SmallSpan* span) const {
    const size_t live = span->used - span->load_remote().count();
    if (4 * live > size_t{3} * span->carved) return false;
    // Shelving reads every free slot, which must not wait for the disk.
    if (marks::any(Mark::kLeftAlone, span->start, span->bytes()) ||
        marks::any(Mark::kAdopted, span->start, span->bytes())) {
      return false;
    }
    if (span->unused_since == 0) span->unused_since = max(now, 1U);
    return now - span->unused_since >= patience;
  }
};

}  // namespace oakum::heap
