// A sampled object has a mapping of its own, so that the kernel can tell when it is
// used. To the rest of the allocator it is a huge object, however small. This is the side of the
// program's threads; the keeper's is in access_poller.h.
#pragma once

#include "heap/large.h"
#include "sites/samples.h"
#include "usage/sample_zone.h"
#include "usage/sampling_policy.h"
#include "usage/sightings.h"
#include "usage/usage_log.h"

namespace oakum {

struct SampledObject {
  enum State : uint8_t {
    kEmpty,
    kLive,
    kFreed,    // and untouched, until the keeper has had a last look
    kClosing,  // by a thread that has let go of the lock
    kVacant,   // finished, but still mapped: some programs get away with reading what they freed
  };

  abi::UsageChunk chunk(uint64_t now_ns) const;

  Cell cell;
  usage_log::Entry* entry;
  double weight;
  size_t bytes;  // that the program asked for
  uint64_t born_ns;
  uint64_t ended_ns;
  policy::Sightings sightings;
  State state;
  bool was_outgrown;
};

namespace sampled_objects {

// Guarded by sites::lock.
struct Table {
  SampledObject all[policy::sampled_objects::kMost];
  size_t places_used;
  policy::sampled_objects::Budget budget;
  uintptr_t in_hand;                 // the cell that the keeper is working on without the lock
  Published<uint64_t> next_look_ns;  // the keeper may read it without the lock
};

// Null until the keeper has found that the kernel plays along.
extern Table* table;
// Written by the keeper.
extern Published<bool> is_allowed;
// The mean distance between samples. A usage file is for a program that may end soon, so then it is
// as short as the budget allows. Written under sites::lock.
extern Published<size_t> sample_interval_bytes;

// Otherwise none is taken or looked at.
bool is_watching();

// For the keeper, with sites::lock.
void sample_more_if_affordable();

// Needs sites::lock. Returns a zeroed object to use in place of a sample, or null.
void* try_take(sites::Site& site, const sites::Request& request, double probability);

inline bool is_one(const heap::Span* span) {
  return span->kind == heap::SpanKind::kHuge &&
         static_cast<const heap::LargeSpan*>(span)->sampled_object != 0;
}

void release(heap::Span* span);

// False where any other object of its size would move too.
bool resize_in_place(heap::Span* span, size_t bytes);
// For a realloc that moves it. False if it is still a sampled object, to be copied and released; a
// huge one becomes an ordinary object.
bool prepare_to_move(heap::Span* span, size_t bytes);

// Whether freed sampled objects hold so much memory that it should not wait.
bool holds_much_freed();
// If they do, gives up the last look at them.
void make_room();
// The same, once the heap has grown by a few MiB beside them.
void note_heap_growth(size_t bytes);
// The same, and gives up their addresses too, even if it has to wait for another thread to.
void make_all_room();
void unmap_vacant(uint64_t freed_before_ns, bool small_ones_too);

// Stops looking at those in a range. The program's own madvise or mmap may undo what the looks go
// by, and what it locks must not be copied.
void leave_alone(const void* start, size_t bytes);

// With every lock held.
void forget_in_child();

// Logs a sampled object that the caller has made kClosing, and gives its memory back. Needs no
// lock.
void close(SampledObject& sampled, bool had_last_look);

}  // namespace sampled_objects
}  // namespace oakum
