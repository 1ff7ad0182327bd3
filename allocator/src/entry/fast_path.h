// The paths that nearly every call takes: on x86-64, 22 instructions to allocate and 30 to free.
#pragma once

#include "service/thread_state.h"

namespace oakum::entry {

// Null if the slow path has to take over. The function that this ends up in must be the one that
// the program has called.
OAKUM_INLINE void* try_allocate(size_t bytes) {
  if (OAKUM_UNLIKELY(bytes > heap::kMaxSmallBytes)) return nullptr;
  heap::Bin* bin = &this_thread->bin(heap::class_of(bytes));
  asm("" : "+r"(bin));  // or the compiler works it out twice
  heap::FreeSlot* slot = bin->head;
  if (OAKUM_UNLIKELY(slot == nullptr) || !bin->count_down()) return nullptr;
  return bin->pop(slot);
}

// `alignment` is a power of two.
OAKUM_INLINE void* try_allocate(size_t bytes, size_t alignment) {
  return try_allocate(heap::size_in_aligned_class(bytes, alignment));
}

OAKUM_INLINE heap::page_map::Tag scaled_class_of(const void* object) {
  return heap::page_map::tag_of(address_of(object)) ^ this_thread->tag();
}

// The class of a small object that this thread's heap owns; at least kClassCount for anything else.
OAKUM_INLINE heap::SizeClass own_class_of(const void* object) {
  return scaled_class_of(object) / heap::page_map::kClassScale;
}

void release_slowly(void* object);
void release_if_live(heap::FreeSlot* slot, heap::Bin& bin);
void flush_bin(heap::Bin& bin);

OAKUM_INLINE void cache(heap::FreeSlot* slot, heap::Bin& bin) {
  if (OAKUM_UNLIKELY(!bin.push(slot))) flush_bin(bin);
}

template <void (*slow_path)(void*) = release_slowly>
OAKUM_INLINE void release(void* object) {
  const heap::page_map::Tag scaled_class = scaled_class_of(object);
  if (OAKUM_UNLIKELY(scaled_class >= heap::kClassCount * heap::page_map::kClassScale)) {
    return slow_path(object);
  }
  heap::Bin* bin = this_thread->bin_at(scaled_class);
  asm("" : "+r"(bin));  // or the compiler works it out twice
  auto* slot = static_cast<heap::FreeSlot*>(object);
  if (OAKUM_UNLIKELY(!bin->is_surely_live(slot))) return release_if_live(slot, *bin);
  cache(slot, *bin);
}

}  // namespace oakum::entry
