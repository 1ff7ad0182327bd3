// Address space for the watched heap: ranges that map the spill file and are handed out in order,
// never twice, so neighbours are of one age. The disk thread keeps a reserve mapped ahead.
#pragma once

#include <span>

#include "heap/pool.h"

namespace oakum::arena {

constexpr size_t kMaxRanges = 128;
constexpr size_t kMaxRangeBytes = 16 * kGiB;
// The file's first page belongs to no range; see SpillFile::prepare_for_core_dumps().
constexpr uint64_t kFirstRangeOffset = heap::kSliceBytes;
constexpr uint64_t kEndOffset = (kMaxRanges + 1) * kMaxRangeBytes;  // the rest is adoption's
// Warming takes RAM, and much of a larger object may never be touched.
constexpr size_t kMostWarmBytes = 4 * kMiB;

// Written under the arena's lock. Offsets are bytes from `start`, in whole slices.
struct SpillRange {
  enum State : uint8_t {
    kUnused,
    kOpen,
    kClosing,    // takes no more spans; the disk thread has yet to give up its reserve
    kClosed,     // unmapped once all its slices are dead
    kInherited,  // privately maps a file that we have no descriptor for
  };

  Published<State> state;
  bool exclusive;  // holds one growing buffer, which therefore never has to move
  uintptr_t start;
  uint64_t file_offset;
  // Release and acquire: a slice below it has its span in the page map, or never will.
  std::atomic<size_t> frontier;
  size_t mapped;
  size_t wanted;      // an allocation is waiting for `mapped` to reach this
  size_t warmed;      // the page cache is ready up to here
  size_t warming_to;  // while above `warmed`, the disk thread is writing zeroes between the two
  size_t notify_at;   // the disk thread has work once the frontier passes this
  void* table;        // the keeper's record of each slice
};

extern os::Lock lock;
extern SpillRange ranges[kMaxRanges];
extern Published<size_t> ranges_used;  // no range from this index on has ever been opened
inline std::span<SpillRange> used_ranges() { return {ranges, ranges_used.get()}; }

extern os::Event disk_event;      // wakes the disk thread
extern os::Event supplied_event;  // notified by it

extern heap::Backing backing;

// An allocation gave up waiting for the disk thread, which has supplied nothing since.
extern Published<bool> stalled;
// The disk thread is waiting for the disk, so it would be slow to warm anything.
extern Published<bool> writing_back;
// The file is encrypted, so only what was warmed reads as zeroes. Set before anything is mapped.
extern Published<bool> reads_as_noise;
extern Published<uint64_t> claimed_bytes_total;

// A page of noise would be read from the disk just to be zeroed, which is worse than any RAM it
// takes.
inline bool is_worth_warming(size_t bytes) {
  return bytes <= kMostWarmBytes || reads_as_noise.get();
}

// Queued for eviction and not written yet. Statistics only.
extern std::atomic<uint64_t> backlog_bytes;

// Holds back a site that outruns the disk near the target, as the kernel holds back a writer of
// dirty pages: for at most 4 ms a slice. Call it with no lock held.
void wait_for_backlog();

size_t range_bytes();

// The range that wholly contains those bytes, or null.
SpillRange* range_containing(uintptr_t start, size_t bytes);

// Drops the reserves, and makes every range kInherited. The caller holds the lock.
void disown_ranges();
void retire(SpillRange& range);

}  // namespace oakum::arena
