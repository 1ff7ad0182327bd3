#pragma once

#include "heap/span.h"

namespace oakum::heap {

class ThreadHeap;
struct ShelfTicket;

struct FreeSlot {
  FreeSlot* next;
  // Cleared when the slot is handed out. A live object has it only by chance, or as a copy of
  // uninitialised bytes, so it is a reason to search the lists and no proof. To a scan it is noise.
  uint64_t mark;

  OAKUM_INLINE uint64_t free_mark() const { return address_of(this) * 0x6b5f'9d27; }
  OAKUM_INLINE bool looks_free() const { return mark == free_mark(); }
  OAKUM_INLINE void mark_free() { mark = free_mark(); }
};

// Slots of one size in the fast heap. Only the span's holder touches its plain fields; any other
// thread frees through `remote`.
struct alignas(64) SmallSpan : Span {
  enum State : uint64_t {
    kHeld = 0,       // by its home's list or, with no home, by the shared spans
    kParked = 1,     // full and in no list; the next thread to free a slot finds it a holder
    kInTransit = 2,  // on its way to a holder
    kShelved = 3,    // see shelf.h; its plain fields are under the shelf's lock
  };

  // One word, so that one compare-and-swap pushes a slot and claims a parked span.
  struct Remote {
    uint64_t word;

    static Remote of(FreeSlot* head, size_t count, State state) {
      return {address_of(head) | count << 48 | state};
    }
    FreeSlot* head() const { return pointer_to<FreeSlot>(word & 0xffff'ffff'fff0); }
    size_t count() const { return word >> 48; }
    State state() const { return static_cast<State>(word & 3); }
  };

  // Acquire and release on every change pass on the freed slots and, with the state, the span.
  std::atomic<uint64_t> remote;
  Published<ThreadHeap*> home;  // written before the state becomes kHeld
  FreeSlot* free_slots;
  uint32_t carved;  // slots ever handed out; those beyond are untouched
  uint32_t used;    // carved slots that are not in free_slots
  SmallSpan* next;
  SmallSpan* previous;

  uint32_t unused_since;  // when the keeper first saw it sparse; an allocation makes this 0
  uint32_t last_pass;     // that came across it
  uint64_t* free_bits;    // while shelved
  // Set by the keeper as the holder, and cleared by it under the shelf's lock. Release and acquire
  // make that its last use of the span.
  std::atomic<ShelfTicket*> ticket;

  Remote load_remote() const { return {remote.load(kAcquire)}; }
  bool is_shelved() const { return load_remote().state() == kShelved; }

  // Returns the state before. A caller that gets kParked has to find the span a holder. One
  // that gets kShelved has pushed nothing.
  State push_remote(FreeSlot* first, FreeSlot* last, size_t count) {
    Remote seen{remote.load(kRelaxed)};
    Remote pushed{};
    do {
      if (seen.state() == kShelved) break;
      last->next = seen.head();
      pushed = Remote::of(first, seen.count() + count, seen.state() == kHeld ? kHeld : kInTransit);
    } while (!remote.compare_exchange_weak(seen.word, pushed.word, kAcquireRelease, kRelaxed));
    return seen.state();
  }

  // For the holder: takes the remote frees, and makes the state kHeld.
  void collect() {
    const Remote taken{remote.exchange(kHeld, kAcquireRelease)};
    if (taken.count() == 0) return;
    if (free_slots != nullptr) {
      FreeSlot* last = taken.head();
      while (last->next != nullptr) last = last->next;
      last->next = free_slots;
    }
    free_slots = taken.head();
    used -= taken.count();
  }

  // Fails if there are remote frees.
  bool change_state(State from, State to) {
    uint64_t expected = from;
    return remote.compare_exchange_strong(expected, to, kAcquireRelease, kRelaxed);
  }
};

}  // namespace oakum::heap
