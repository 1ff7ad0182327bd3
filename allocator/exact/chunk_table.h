// Keeps a record for each live chunk, and folds it into its site when it dies. So memory follows
// the number of live chunks and of sites, and not the length of the run.
#pragma once

#include "abi/usage_fold.h"
#include "exact/sites.h"

namespace oakum::exact::chunk_table {

bool start();

// Enters a chunk, which the caller has just been given. Null if it goes unrecorded.
Chunk* open(const void* object, size_t bytes, const sites::Frame& caller);

// A chunk is withdrawn before the allocator may reuse its memory, and then closed or, if realloc
// fails, put back. Null if `object` is not the start of a chunk.
Chunk* withdraw(const void* object);
// Returns once no snapshot can still be reading a withdrawn chunk's memory. So does close().
void wait_for_snapshot(const Chunk& chunk);
void put_back(Chunk& chunk);
void close(Chunk& chunk, bool outgrown);

// The sample of chunks that is kept for display. Sites after the first many get fewer places.
constexpr SiteId kRoomySites = 16384;
constexpr uint32_t sample_start(SiteId site) { return site * 4 + min(site, kRoomySites) * 28; }
constexpr uint32_t sample_places(SiteId site) {
  return sample_start(site + 1) - sample_start(site);
}
static_assert(sample_start(kMaxSites) <= abi::kMaxUsageChunks);

// Sites are dealt out among parts, each with a lock of its own.
constexpr uint32_t kParts = 16;
constexpr uint32_t kIntervalsPerPart = 32768;
static_assert(kIntervalsPerPart >= 2 * kMaxSites / kParts);

// The first `site_count` sites, with their live chunks folded in as if those ended now.
struct Snapshot {
  SiteId site_count;
  abi::UsageSite* sites;
  abi::UsageChunk* samples;       // sample_start(site_count) places, not all of them filled
  abi::UsageInterval* intervals;  // room for every part's
  uint32_t interval_count;
  Nanos interval_ns;
  Nanos taken_at;
  uint64_t dropped_chunks;
};

// Fills in all but the first four fields. For the service thread.
void take(Snapshot& snapshot);

// Around a fork.
void lock_all();
void unlock_all();

// For a signal handler that ends the process from inside the chunk table, and so never returns to
// it.
void abandon_lock();

}  // namespace oakum::exact::chunk_table
