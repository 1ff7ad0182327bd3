// The quarantine as the program's threads see it: they put objects in, and ask for marks. The
// keeper's side is in marking.h. See docs/reclaim-and-quarantine.md.
#pragma once

#include "heap/quarantine_bitmap.h"
#include "service/thread_state.h"

namespace oakum::quarantine {

extern Published<bool> is_on;
// False also while it is full and there is no keeper to empty it.
extern Published<bool> is_admitting;

// Statistics only.
struct Counters {
  std::atomic<uint64_t> double_frees;
  std::atomic<uint64_t> unchecked_bytes;
};
extern Counters counters;

// From now on, no free takes the fast path. For when the library loads.
void enable();
void forget_in_child();

// Frees any object. False if the caller has to release it at once.
bool admit(heap::Span* span, uintptr_t object);

// Has a mark made, and waits up to a second for what it releases. False if there can be none.
bool mark_now();
// The same, unless such calls have had their share of the time.
void mark_for_trim();

// Leads to one warning in the life of a process. `cause` is a literal.
void note_overflow(const char* cause);

void pass_on_charge(ThreadState& thread);

OAKUM_INLINE void charge(ThreadState& thread, uint64_t bytes) {
  if (OAKUM_UNLIKELY((thread.quarantine_credit -= static_cast<int64_t>(bytes)) < 0)) {
    pass_on_charge(thread);
  }
}

// A second free may race with the mark that releases the first. Its own pointer prevents that, as
// long as the compiler keeps it.
OAKUM_INLINE void keep_visible(uintptr_t object) { asm volatile("" : : "r"(object) : "memory"); }

// The usual case: a small object, from a span that has had one in quarantine before.
OAKUM_INLINE bool try_admit(uintptr_t object) {
  if (!is_admitting.get()) return false;
  const heap::Span* span = heap::page_map::span_of(object);
  ThreadState* thread = this_thread;
  if (OAKUM_UNLIKELY(span == nullptr || span->kind != heap::SpanKind::kSmall)) return false;
  heap::QuarantineBitmap* bitmap = heap::quarantined::of(span);
  const size_t slot = heap::slot_of(span, object);
  const size_t slot_bytes = span->slot_bytes;
  const heap::SizeClass size_class = span->size_class;
  if (OAKUM_UNLIKELY(bitmap == nullptr || thread == &no_thread_state || slot >= span->capacity ||
                     span->start + slot * slot_bytes != object || !bitmap->admit(slot))) {
    keep_visible(object);
    return false;
  }
  keep_visible(object);
  thread->count_quarantined(size_class);
  charge(*thread, slot_bytes);
  return true;
}

}  // namespace oakum::quarantine
