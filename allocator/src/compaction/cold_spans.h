// All the keeper's cold spans: finding them, giving back their free pages, seeing which are fit to
// merge, and keeping the books. The records outlive a keeper, as the mappings do.
#pragma once

#include "compaction/cold_span.h"
#include "heap/sieve.h"
#include "os/memory_gauges.h"

namespace oakum::cold_spans {

struct Tally {
  uint64_t spans;
  uint64_t pages_without_ram;  // shared or released
  uint64_t shared_pages;
  uint64_t merged_live_bytes;
  uint64_t shared_live_bytes;  // the part of that in shared pages, if it is spread evenly
  uint64_t record_bytes;
  uint64_t mappings;
  uint64_t merged_pages_total;
  uint64_t split_pages_total;
};

const Tally& tally();
void reset_totals();

// The start of the list.
ColdSpan** first();

// Takes over what the sieve has caught.
void shelve(heap::Sieve& sieve);
// Takes on the sparse spans of the watched heap that have returned to anonymous memory.
void find_watched(uint32_t now);

struct Review {
  const os::MemoryGauges* gauges;
  uint32_t now;
  uint32_t patience;  // how long a span must go unused, and then as long unwritten
  bool may_release;
  bool may_merge;
  bool audit;            // ask the kernel which merged pages have been split
  size_t* retries_left;  // in this pass, for spans that a forked relative shares
};

// Brings one record up to date. False if it was removed from the list.
bool review(ColdSpan** link, const Review& review);

struct Merge {
  Image* image;
  uint16_t shared;
  uint8_t run_pages;
  uint8_t copied_pages;
  bool complete;  // otherwise some runs may still map what they did before
  const uint16_t* run_offsets;
};

void record_merge(ColdSpan& cold, const Merge& merge);
// It was fit to merge, but that came to nothing.
void pass_over(ColdSpan& cold);

}  // namespace oakum::cold_spans
