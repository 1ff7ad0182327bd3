#include "heap/ward_batch.h"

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

void release_sealed(Ward* ward) {
  __builtin_memcpy(ward->held_before(), ward->held(), ward->words * sizeof(uint64_t));
  const size_t count = ward->count(ward->sealed());
  if (count == 0) return;
  // Out of the ward first: once in its span, a slot may be allocated and freed again at any moment.
  SlotSet slots{};
  for (size_t word = 0; word < ward->words; ++word) {
    slots.words[word] = ward->sealed()[word];
    ward->sealed()[word] = 0;
    if (slots.words[word] != 0) ward->freed()[word].fetch_and(~slots.words[word], kRelaxed);
  }
  Span* span = ward->span;
  if (span->kind == SpanKind::kWatched) {
    auto* watched = static_cast<WatchedSpan*>(span);
    watched->pool->release_quarantined(watched, slots);
  } else if (span->size_class == kLargeClass) {
    if (span->slot_bytes < ward::kUntouchedFromBytes) zero_slots(*span, slots);
    large::release_quarantined(static_cast<LargeSpan*>(span), ward->gave_back_pages);
  } else {
    release_small(static_cast<SmallSpan*>(span), slots, count);
  }
}

}  // namespace

// A ward with a sealed object cannot be dropped, so the batch needs no lock afterwards.
WardTotals WardBatch::seal() {
  WardTotals totals{};
  Ward** link = &first_;
  const os::Guard guard(ward::lock);
  for (Ward* ward = ward::first(); ward != nullptr; ward = ward->next) {
    for (size_t word = 0; word < ward->words; ++word) {
      ward->sealed()[word] = ward->freed()[word].load(kAcquire);
      ward->held()[word] = 0;
    }
    ward->has_unscanned = false;
    const size_t count = ward->count(ward->sealed());
    if (count == 0) continue;
    totals.add(*ward, count);
    *link = ward;
    link = &ward->next_in_batch;
  }
  *link = nullptr;
  return totals;
}

WardTotals WardBatch::held() const {
  WardTotals totals{};
  for (Ward* ward = first_; ward != nullptr; ward = ward->next_in_batch) {
    totals.add(*ward, ward->count(ward->held()));
  }
  return totals;
}

void WardBatch::release() {
  while (Ward* ward = first_) {
    first_ = ward->next_in_batch;
    release_sealed(ward);
  }
}

WardTotals WardBatch::census() {
  WardTotals totals{};
  const os::Guard guard(ward::lock);
  for (Ward* ward = ward::first(); ward != nullptr; ward = ward->next) {
    size_t count = 0;
    for (size_t word = 0; word < ward->words; ++word) {
      count += count_bits(ward->freed()[word].load(kAcquire));
    }
    if (count != 0) totals.add(*ward, count);
  }
  return totals;
}

}  // namespace oakum::heap
