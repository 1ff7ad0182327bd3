#include "quarantine/batch.h"

#include "heap/heap_registry.h"
#include "heap/large.h"
#include "heap/pool.h"
#include "heap/shared_spans.h"

namespace oakum::heap {
namespace {

// Or the pointers in them would turn up in new objects, and hold others in quarantine.
void zero_slots(const Span& span, const SlotSet& slots) {
  for_each_set_run(slots.words, max<size_t>(span.capacity, 1), [&](size_t first, size_t length) {
    __builtin_memset(pointer_to(span.start + first * span.slot_bytes), 0, length * span.slot_bytes);
  });
}

// In address order, which is the quickest to allocate from.
void release_chain(SmallSpan* span, const SlotSet& slots, size_t count) {
  FreeSlot head{};
  FreeSlot* last = &head;
  for_each_set_run(slots.words, span->capacity, [&](size_t first, size_t length) {
    uintptr_t slot = span->start + first * span->slot_bytes;
    for (; length != 0; --length, slot += span->slot_bytes) {
      last = last->next = pointer_to<FreeSlot>(slot);
      last->mark_free();
    }
  });
  ThreadHeap::release_chain(span, head.next, last, count);
}

void release_small(SmallSpan* span, const SlotSet& slots, size_t count) {
  ThreadHeap::count_quarantined_without_heap(span->size_class, -static_cast<int64_t>(count));
  const bool is_shelved = span->load_remote().state() == SmallSpan::kShelved;
  if (!is_shelved) zero_slots(*span, slots);  // a write would split a merged page
  if (span->kind == SpanKind::kSmall && !is_shelved) {
    if (count != span->capacity || !ThreadHeap::release_whole(span)) {
      release_chain(span, slots, count);
    }
    return;
  }
  const Span shape = *span;  // the last release may destroy it
  for_each_set_run(slots.words, shape.capacity, [&](size_t first, size_t length) {
    for (size_t index = first; index < first + length; ++index) {
      auto* slot = pointer_to<FreeSlot>(shape.start + index * shape.slot_bytes);
      if (shape.kind == SpanKind::kLocked) {
        locked_heap::release(span, slot);
      } else {
        ThreadHeap::release_without_heap(span, slot);
      }
    }
  });
}

void release_sealed(QuarantineBitmap* bitmap) {
  __builtin_memcpy(bitmap->held_before(), bitmap->held(), bitmap->words * sizeof(uint64_t));
  const size_t count = bitmap->count(bitmap->sealed());
  if (count == 0) return;
  // Out of the bitmap first: once in its span, a slot may be allocated and freed again at any
  // moment.
  SlotSet slots{};
  for (size_t word = 0; word < bitmap->words; ++word) {
    slots.words[word] = bitmap->sealed()[word];
    bitmap->sealed()[word] = 0;
    if (slots.words[word] != 0) bitmap->freed()[word].fetch_and(~slots.words[word], kRelaxed);
  }
  Span* span = bitmap->span;
  if (span->kind == SpanKind::kWatched) {
    auto* watched = static_cast<WatchedSpan*>(span);
    watched->pool->release_quarantined(watched, slots);
  } else if (span->size_class == kLargeClass) {
    if (span->slot_bytes < quarantined::kUntouchedFromBytes) zero_slots(*span, slots);
    large::release_quarantined(static_cast<LargeSpan*>(span), bitmap->gave_back_pages);
  } else {
    release_small(static_cast<SmallSpan*>(span), slots, count);
  }
}

}  // namespace

// A bitmap with a sealed object cannot be dropped, so the batch needs no lock afterwards.
BatchTotals QuarantineBatch::seal() {
  BatchTotals totals{};
  QuarantineBitmap** link = &first_;
  const os::Guard guard(quarantined::lock);
  for (QuarantineBitmap* bitmap = quarantined::first(); bitmap != nullptr; bitmap = bitmap->next) {
    for (size_t word = 0; word < bitmap->words; ++word) {
      bitmap->sealed()[word] = bitmap->freed()[word].load(kAcquire);
      bitmap->held()[word] = 0;
    }
    bitmap->has_unscanned = false;
    const size_t count = bitmap->count(bitmap->sealed());
    if (count == 0) continue;
    totals.add(*bitmap, count);
    *link = bitmap;
    link = &bitmap->next_in_batch;
  }
  *link = nullptr;
  return totals;
}

BatchTotals QuarantineBatch::held() const {
  BatchTotals totals{};
  for (QuarantineBitmap* bitmap = first_; bitmap != nullptr; bitmap = bitmap->next_in_batch) {
    totals.add(*bitmap, bitmap->count(bitmap->held()));
  }
  return totals;
}

void QuarantineBatch::release() {
  while (QuarantineBitmap* bitmap = first_) {
    first_ = bitmap->next_in_batch;
    release_sealed(bitmap);
  }
}

BatchTotals QuarantineBatch::census() {
  BatchTotals totals{};
  const os::Guard guard(quarantined::lock);
  for (QuarantineBitmap* bitmap = quarantined::first(); bitmap != nullptr; bitmap = bitmap->next) {
    size_t count = 0;
    for (size_t word = 0; word < bitmap->words; ++word) {
      count += count_bits(bitmap->freed()[word].load(kAcquire));
    }
    if (count != 0) totals.add(*bitmap, count);
  }
  return totals;
}

}  // namespace oakum::heap
