#pragma once

#include "base/list.h"
#include "heap/span.h"
#include "os/lock.h"

namespace oakum::heap {

class Pool;

// How many of a span's pages the keeper has found to be in each condition.
struct PageCounts {
  int32_t stale;
  int32_t spilled;
  int32_t busy;

  bool operator==(const PageCounts&) const = default;
};

// Guarded by its pool's lock. Only the keeper destroys one, so it may hold on to the pointer.
struct WatchedSpan : Span {
  enum Place : uint8_t { kNowhere, kOpen, kSparse, kEmpty };
  // Reclaim lets a span drain, so that it can go stale, or fills up one that never can.
  enum class Refill : uint8_t { kAsUsual, kNever, kEvenIfPrivate };

  Pool* pool;
  WatchedSpan* next;
  WatchedSpan* previous;
  uint64_t* freed;  // a bit for each freed slot; null while there is none, as in a pure leak
  // A bit for each object that a scan found unreachable, and that has not been freed or resized
  // since. Null while there is none.
  uint64_t* suspects;
  PageCounts pages;
  Published<uint32_t> filled_at;  // Pool::clock at the last allocation
  uint32_t changed_after;         // Pool::snapshots at the last allocation, resize or verdict
  uint16_t live;
  uint16_t quarantined;  // of those, the ones that the program has freed
  uint16_t bump;         // slots from here on were never used
  uint16_t freed_count;
  uint16_t search_from;
  // Slots before this one are in private memory, from which a new object could never be spilled.
  uint16_t shared_from;
  Place place;
  uint8_t rounds_empty;
  Refill refill;
  // One more than the offset of the object whose lifetime is being sampled, or 0. The pool itself
  // never looks at it: it is set under sites::lock, and cleared by whoever frees that object.
  Published<uint32_t> timed_object;
  void* backing_record;  // its pool's backing's

  size_t bitmap_bytes() const { return round_up(capacity, 64) / 8; }
};

// A bit for each slot of a span.
struct SlotSet {
  uint64_t words[kSliceBytes / kMinAlignment / 64];
};

// Where a pool's spans come from: the spill file, or anonymous memory.
struct Backing {
  // Gives the span zeroed memory, and enters it in the page map. Called with no lock held, since it
  // may wait for the disk. An `exclusive` span is to grow.
  bool (*claim)(WatchedSpan* span, bool exclusive);
  void (*withdraw)(const WatchedSpan* span);
  // The first may wait, too. The second never does, and may fail all the same.
  bool (*await_extension)(const Span* span, size_t more_slices) = [](const Span*, size_t) {
    return false;
  };
  bool (*extend)(const Span* span, size_t more_slices) = nullptr;
  bool is_file = false;

  Published<bool> is_refusing{};  // no span can be had for now, so allocations must not wait
  // Larger objects stay in the fast heap. Read under a pool's lock, so that once it is lowered, a
  // thread that takes every lock has seen the last of them.
  Published<size_t> largest_object_bytes{~size_t{0}};
};

// The watched, or the placed, objects of one site. Slots are handed out in order, and a hole is
// only ever refilled from the same site, so a site that leaks one object in a thousand still ends
// up with full pages.
class Pool {
 public:
  struct Tally {
    Published<uint64_t> live_bytes;
    Published<uint64_t> live_objects;
    Published<uint64_t> allocated_bytes_total;
    Published<uint64_t> allocated_objects_total;
    Published<uint64_t> carved_bytes;  // live, or a hole
    Published<uint64_t> stale_bytes;
    Published<uint64_t> spilled_bytes;
    Published<uint64_t> busy_bytes;
    Published<uint64_t> spilled_hole_bytes;
    Published<uint64_t> quarantined_bytes;       // neither live nor a hole
    Published<uint64_t> allocations_since_peak;  // of live_bytes

    uint64_t resident_hole_bytes() const {
      return excess(carved_bytes.get(),
                    live_bytes.get() + spilled_hole_bytes.get() + quarantined_bytes.get());
    }
  };

  // The keeper's time in milliseconds, as of its last round.
  static inline Published<uint32_t> clock;

  // How many snapshots reclaim has taken part in. Raised with every pool's lock held.
  static inline Published<uint32_t> snapshots;

  os::Lock lock;
  Tally tally;
  // While false, the pool only refills its holes.
  Published<bool> growing;
  // Its site is proven to leak, so even a hot slice stays where its staleness can be told.
  Published<bool> stays_shared;
  // The program freed or resized a suspect, so it had a pointer that no scan can see. For good.
  Published<bool> hides_pointers;
  SizeClass size_class = 0;
  const Backing* backing = nullptr;
  Pool* next = nullptr;
  void* site = nullptr;  // for the layer above

  // Null if the object should come from the fast heap. `fresh` tells whether it is all zeroes.
  // `will_grow` says that it is the result of a realloc.
  void* allocate(size_t bytes, bool will_grow, bool& fresh);
  void release(WatchedSpan* span, uintptr_t address);
  void check_is_live(const WatchedSpan* span, uintptr_t address);
  bool resize(WatchedSpan* span, size_t bytes);
  // In place of release(), for a span that has a bitmap. False if the slot was freed already.
  bool quarantine(WatchedSpan* span, size_t slot);
  void release_quarantined(WatchedSpan* span, const SlotSet& slots);

  // Whatever it holds next counts as a new peak.
  void forget_peak();

  // The rest is for the keeper.
  void recount(WatchedSpan* span, PageCounts change);
  void mark_private(WatchedSpan* span);
  // Destroys the spans that were already empty at the last call, or all that are empty now.
  void reap(bool all);

  // Reclaim, in pool_suspects.cc. A verdict on the last snapshot calls these in order.
  // Frees the suspects that are among `slots`, and leaves only those there. Returns how many.
  size_t reclaim(WatchedSpan* span, SlotSet& slots);
  // The unreachable objects that are still live become the span's suspects. Returns their number.
  size_t suspect(WatchedSpan* span, const SlotSet& unreachable);
  // New objects keep out of the spans that it has now, while its holes are under `most_hole_bytes`.
  // From then on, it zeroes each small slot that it reuses.
  void start_afresh(uint64_t most_hole_bytes);
  bool is_open(const WatchedSpan* span);
  // Returns how many objects the span holds, or 0 if it was left as it was.
  size_t set_refill(WatchedSpan* span, WatchedSpan::Refill refill);

  // These need the lock held. A fork makes private all of a span below the address returned.
  uintptr_t split_for_fork(WatchedSpan* span);
  // In the child: replaces what split_for_fork left shared.
  void drop_shared_tail();

  void check_invariants();

 private:
  bool admits(size_t bytes) const {
    return max<size_t>(bytes, 1) <= backing->largest_object_bytes.get();
  }
  void* allocate_small(size_t bytes, bool& fresh);
  void* allocate_large(size_t bytes, bool will_grow, bool& fresh);
  void* take_slot(WatchedSpan* span, bool& fresh);
  void skip_private_slots(WatchedSpan* span);
  static size_t live_slot(const WatchedSpan* span, uintptr_t address);
  bool free_slot(WatchedSpan* span, size_t slot);
  void offer_holes(WatchedSpan* span);
  void note_free(WatchedSpan* span, size_t slot);
  static void drop_suspects(WatchedSpan* span);
  size_t lowest_slot(const WatchedSpan* span) const;
  bool may_refill(const WatchedSpan* span) const;
  bool is_left_behind(const WatchedSpan* span) const;
  size_t next_span_slices() const;
  WatchedSpan* create_span(size_t slot_bytes, size_t slices, bool exclusive);
  void move_to(WatchedSpan* span, WatchedSpan::Place place);
  void note_allocation(WatchedSpan* span, size_t bytes);
  void count(const WatchedSpan* span, int64_t sign);
  void add_live(WatchedSpan* span, int64_t objects);
  void add_quarantined(WatchedSpan* span, int64_t objects);

  // The backing had no span for it. Forgotten at each reaping, and read without the lock as a hint.
  Published<bool> starved_;
  uint64_t peak_live_bytes_ = 0;
  WatchedSpan* open_ = nullptr;
  uint64_t most_hole_bytes_ = 0;
  uint32_t started_afresh_at_ = 0;
  List<WatchedSpan> sparse_;
  List<WatchedSpan> empty_;
};

}  // namespace oakum::heap
