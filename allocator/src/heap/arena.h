// Address space for the watched heap: lanes that map the spill file and are handed out in order,
// never twice, so neighbours are of one age. The disk thread keeps a reserve mapped ahead.
#pragma once

#include "heap/span.h"
#include "os/lock.h"

namespace oakum::heap::arena {

constexpr size_t kMaxLanes = 128;
constexpr size_t kMaxLaneBytes = 16 * kGiB;
// Warming takes RAM, and much of a larger object may never be touched.
constexpr size_t kMostWarmBytes = 4 * kMiB;
// The keeper is woken each time that either heap has taken this much more.
constexpr size_t kKeeperStrideBytes = 2 * kMiB;

// Written under the arena's lock. Offsets are bytes from `start`, in whole slices.
struct Lane {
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
  size_t ring_at;     // the disk thread has work once the frontier passes this
  void* ledger;       // the keeper's record of each slice
};

extern os::Lock lock;
extern Lane lanes[kMaxLanes];
extern Published<size_t> lanes_used;  // no lane from this index on has ever been opened

extern os::Bell disk_bell;      // wakes the disk thread
extern os::Bell supplied_bell;  // rung by it
extern os::Bell keeper_bell;    // wakes the keeper

// No reserve can be had for now, so allocations must not wait for one.
extern Published<bool> refusing;
// An allocation gave up waiting for the disk thread, which has supplied nothing since.
extern Published<bool> stalled;
// The disk thread is waiting for the disk, so it would be slow to warm anything.
extern Published<bool> writing_back;
extern Published<uint64_t> claimed_bytes_total;

// The footprint is about to pass its target.
extern Published<bool> near_target;
// Queued for eviction and not written yet. Statistics only.
extern std::atomic<uint64_t> backlog_bytes;

// Holds back a site that outruns the disk near the target, as the kernel holds back a writer of
// dirty pages: for at most 4 ms a slice. Call it with no lock held.
void wait_for_backlog();

size_t lane_bytes();

// Gives `span` its address and enters it in the page map. It may wait for the disk, so call it with
// no lock held.
bool claim(Span* span, bool exclusive);
// The same holds for this, which waits until a span that has a lane to itself can grow.
bool await_extension(const Span* span, size_t more_slices);
// Never waits, and so fails if the disk thread has begun to write there since.
bool extend(const Span* span, size_t more_slices);
// Takes a dead span out of the page map.
void withdraw(const Span* span);

// The lane that wholly contains the range, or null.
Lane* lane_containing(uintptr_t start, size_t bytes);

// Drops the reserves, and makes every lane kInherited. The caller holds the lock.
void disown_lanes();
void retire(Lane& lane);

}  // namespace oakum::heap::arena
