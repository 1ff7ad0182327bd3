#include "heap/large_cache.h"

#include "heap/marks.h"
#include "heap/page_heap.h"
#include "heap/quarantine_bitmap.h"

namespace oakum::heap {
namespace {

// For all threads together. The least is for a small heap, which has no keeper to tell its room.
constexpr size_t kLeastSharedBytes = 512 * kKiB;
constexpr size_t kMostSharedBytes = 16 * kMiB;

std::atomic<size_t> lent_slices;
Published<const LargeCache*> last_to_miss;  // only a hint

}  // namespace

LargeSpan* LargeCache::take(size_t bytes) {
  if (bytes > kMostSlices * kSliceBytes) return nullptr;
  bytes = large_bytes_for(bytes);
  const size_t row = slices_for(bytes) - 1;
  for (Way& way : ways_[row]) {
    uintptr_t held = way.load(kRelaxed);
    if (held <= kVacant || !way.compare_exchange_strong(held, kVacant, kAcquire)) continue;
    auto* span = pointer_to<LargeSpan>(held);
    live_bytes_.add(bytes);
    span->slot_bytes = bytes;
    span->offset = 0;
    span->sampled = false;
    span->is_cached.set(false);
    return span;
  }
  if (const LargeCache* last = last_to_miss.get(); last != this) {
    has_missed_[row] |= last != nullptr;
    last_to_miss.set(this);
  }
  return nullptr;
}

bool LargeCache::keep(LargeSpan* span) {
  if (span->slices > kMostSlices || span->kind != SpanKind::kLarge || span->is_vacated ||
      quarantined::of(span) != nullptr ||
      marks::any(Mark::kLeftAlone, span->start, span->bytes()) ||
      marks::any(Mark::kAdopted, span->start, span->bytes())) {
    return false;
  }
  const size_t bytes = span->slot_bytes;
  Way* way = find_way(span->slices);
  if (way == nullptr) return false;
  span->is_cached.set(true);
  uintptr_t vacant = kVacant;
  if (!way->compare_exchange_strong(vacant, address_of(span), kRelease)) return false;
  live_bytes_.subtract(bytes);
  return true;
}

// So a thread that has the page heap to itself keeps nothing, and nor does one that only frees.
LargeCache::Way* LargeCache::find_way(size_t slices) {
  Way* closed = nullptr;
  for (Way& way : ways_[slices - 1]) {
    const uintptr_t held = way.load(kRelaxed);
    if (held == kVacant) return &way;
    if (held == kClosed) closed = &way;
  }
  if (closed == nullptr || !has_missed_[slices - 1]) return nullptr;
  has_missed_[slices - 1] = false;
  const size_t most =
      clamp(page_heap::idle_limit_bytes() / 4, kLeastSharedBytes, kMostSharedBytes) / kSliceBytes;
  size_t lent = lent_slices.load(kRelaxed);
  if (lent + slices > most || !lent_slices.compare_exchange_strong(lent, lent + slices, kRelaxed)) {
    return nullptr;
  }
  closed->store(kVacant, kRelease);
  return closed;
}

void LargeCache::empty() {
  for (size_t slices = 1; slices <= kMostSlices; ++slices) {
    for (Way& way : ways_[slices - 1]) {
      const uintptr_t held = way.load(kRelaxed) != kClosed ? way.exchange(kClosed, kAcquire) : 0;
      if (held != kClosed) lent_slices.fetch_sub(slices, kRelaxed);
      if (held > kVacant) large::destroy(pointer_to<LargeSpan>(held));
    }
  }
}

}  // namespace oakum::heap
