// The paths that nearly every call takes: on x86-64, 19 instructions to allocate and 27 to free.
#pragma once

#include "runtime/thread_state.h"

namespace oakum::entry {

// Null if the slow path has to take over.
OAKUM_INLINE void* try_allocate(size_t bytes) {
  heap::SizeClass size_class = 0;
  if (OAKUM_LIKELY(bytes <= heap::kMaxTinyBytes)) {
    size_class = heap::kClassTables.of_tiny[(bytes + 15) / 16];
  } else {
    size_class = heap::class_of(bytes);  // the large class's bin is always empty
  }
  heap::Bin& bin = runtime::this_thread->bin(size_class);
  heap::FreeSlot* slot = bin.head;
  if (OAKUM_UNLIKELY(slot == nullptr) || OAKUM_UNLIKELY(--bin.countdown < 0)) return nullptr;
  bin.head = slot->next;
  ++bin.room;
  return slot;
}

// The class of a small object that this thread's heap owns; at least kClassCount for anything else.
OAKUM_INLINE heap::SizeClass own_class_of(const void* object) {
  return heap::page_map::tag_of(address_of(object)) ^ runtime::this_thread->tag();
}

void release_slowly(void* object);
void flush_bin(heap::SizeClass size_class);
[[noreturn]] void report_double_free();

template <void (*slow_path)(void*) = release_slowly>
OAKUM_INLINE void release(void* object) {
  const heap::SizeClass size_class = own_class_of(object);
  if (OAKUM_UNLIKELY(size_class >= heap::kClassCount)) return slow_path(object);
  heap::Bin& bin = runtime::this_thread->bin(size_class);
  auto* slot = static_cast<heap::FreeSlot*>(object);
  if (OAKUM_UNLIKELY(slot == bin.head)) report_double_free();
  slot->next = bin.head;
  std::atomic_signal_fence(kRelease);  // a scan may walk the list at any instruction
  bin.head = slot;
  if (OAKUM_UNLIKELY(--bin.room < 0)) flush_bin(size_class);
}

}  // namespace oakum::entry
