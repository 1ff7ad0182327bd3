#include "heap/misuse.h"

#include "heap/heap_registry.h"
#include "heap/pool.h"
#include "heap/shelf.h"
#include "os/memory.h"

namespace oakum::heap::misuse {
namespace {

// More than a span's slots and a bin's room together.
constexpr size_t kLongestList = 8192;
// A slot is in no list while another thread moves it from one to the next.
constexpr int kSearches = 3;

// The list may be another thread's, and changing, so each link is checked before it is followed.
__attribute__((no_sanitize("thread"))) bool is_in_list(FreeSlot* const& head,
                                                       const FreeSlot* wanted) {
  const FreeSlot* slot = __atomic_load_n(&head, __ATOMIC_RELAXED);
  for (size_t count = 0; slot != wanted; ++count) {
    const uintptr_t address = address_of(slot);
    if (count == kLongestList || address % kMinAlignment != 0 || address >> 48 != 0 ||
        page_map::span_of(address) == nullptr || !slot->looks_free()) {
      return false;
    }
    slot = __atomic_load_n(&slot->next, __ATOMIC_RELAXED);
  }
  return true;
}

bool is_listed(const SmallSpan* span, const FreeSlot* slot) {
  for (ThreadHeap* heap = registry::first(); heap != nullptr; heap = heap->next_registered) {
    if (is_in_list(heap->bin(span->size_class).head, slot)) return true;
  }
  return is_in_list(locked_heap::heap().bin(span->size_class).head, slot) ||
         is_in_list(span->load_remote().head(), slot) || is_in_list(span->free_slots, slot);
}

}  // namespace

__attribute__((no_sanitize("thread"))) OAKUM_NOINLINE void abort_if_listed(const SmallSpan* span,
                                                                           const FreeSlot* slot) {
  // A mark beyond the carved slots is from an earlier span in the same place.
  if (slot_of(span, address_of(slot)) >= __atomic_load_n(&span->carved, __ATOMIC_RELAXED)) {
    report_double_free();
  }
  for (int search = 0; search < kSearches; ++search) {
    if (is_listed(span, slot)) report_double_free();
  }
}

void check_object(Span* span, const void* object) {
  if (span->kind == SpanKind::kWatched) {
    auto* watched = static_cast<WatchedSpan*>(span);
    watched->pool->check_is_live(watched, address_of(object));
  } else if (span->size_class != kLargeClass) {
    const auto* small = static_cast<const SmallSpan*>(span);
    const auto* slot = static_cast<const FreeSlot*>(object);
    if (!small->is_shelved() || !shelf::check_is_live(small, slot)) check_slot(small, slot);
  }
}

// Another allocator may have been given the address of what we unmapped.
void check_foreign(uintptr_t address) {
  const page_map::Tag tag = page_map::tag_of(address);
  if (tag == page_map::kFreed || (tag == page_map::kUnmapped && os::is_unreadable(address))) {
    report_double_free();
  }
}

}  // namespace oakum::heap::misuse
