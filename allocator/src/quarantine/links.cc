#include "quarantine/links.h"

#include <algorithm>

#include "heap/pool.h"
#include "os/memory.h"
#include "scan/array.h"
#include "scan/words.h"

namespace oakum::links {
namespace {

// Those with a held object, by address. It outlives a keeper, so the next uses its mapping again.
scan::Array<heap::QuarantineBitmap*> bitmaps;

uintptr_t start_of(const heap::QuarantineBitmap* bitmap) { return bitmap->span->start; }

// A look would make its neighbours seem to be in use, or bring them back from the disk.
bool has_cold_pages(const heap::Span& span) {
  if (span.kind != heap::SpanKind::kWatched) return false;
  const heap::PageCounts& pages = static_cast<const heap::WatchedSpan&>(span).pages;
  return pages.stale != 0 || pages.spilled != 0;
}

// Not by the page map, whose other spans may be destroyed at any moment.
bool is_held(uintptr_t address) {
  if (address < start_of(bitmaps[0]) || address >= bitmaps.end()[-1]->span->end()) return false;
  heap::QuarantineBitmap* bitmap = std::ranges::upper_bound(bitmaps, address, {}, start_of)[-1];
  if (address >= bitmap->span->end()) return false;
  const size_t slot = heap::slot_of(bitmap->span, address);
  return slot < size_t{bitmap->words} * 64 && test_bit(bitmap->held(), slot);
}

bool cut_words(uintptr_t start, size_t bytes) {
  bool has_cut = false;
  for (uintptr_t at = start; at < start + bytes; at += sizeof(uint64_t)) {
    auto& place = *pointer_to<std::atomic<uint64_t>>(at);
    uint64_t word = place.load(kRelaxed);
    if (is_held(word & scan::kAddressMask))
      has_cut |= place.compare_exchange_strong(word, 0, kRelaxed);
  }
  return has_cut;
}

bool cut_in(heap::QuarantineBitmap* bitmap) {
  const heap::Span& span = *bitmap->span;
  if (span.slot_bytes >= heap::quarantined::kUntouchedFromBytes) {
    if (bitmap->gave_back_pages && test_bit(bitmap->held_before(), 0)) {
      os::advise(span.start, os::page_bytes(), MADV_DONTNEED);
    }
    return false;
  }
  if (has_cold_pages(span)) return false;
  bool has_cut = false;
  for (size_t word = 0; word < bitmap->words; ++word) {
    const uint64_t held_twice = bitmap->held()[word] & bitmap->held_before()[word];
    for (const size_t slot : SetBits{held_twice, word * 64}) {
      has_cut |= cut_words(span.start + slot * span.slot_bytes, span.slot_bytes);
    }
  }
  return has_cut;
}

}  // namespace

bool cut(heap::QuarantineBitmap* batch) {
  bitmaps.clear();
  for (heap::QuarantineBitmap* bitmap = batch; bitmap != nullptr; bitmap = bitmap->next_in_batch) {
    if (bitmap->count(bitmap->held()) != 0) bitmaps.push_back(bitmap);
  }
  std::ranges::sort(bitmaps, {}, start_of);
  bool has_cut = false;
  for (heap::QuarantineBitmap* bitmap : bitmaps) has_cut |= cut_in(bitmap);
  return has_cut;
}

}  // namespace oakum::links
