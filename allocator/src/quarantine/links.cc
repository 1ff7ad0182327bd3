#include "quarantine/links.h"

#include <algorithm>

#include "heap/pool.h"
#include "os/memory.h"
#include "scan/words.h"

namespace oakum::scan {
namespace {

// A look would make its neighbours seem to be in use, or bring them back from the disk.
bool has_cold_pages(const heap::Span& span) {
  if (span.kind != heap::SpanKind::kWatched) return false;
  const heap::PageCounts& pages = static_cast<const heap::WatchedSpan&>(span).pages;
  return pages.stale != 0 || pages.spilled != 0;
}

}  // namespace

// Not by the page map, whose other spans may be destroyed at any moment.
bool LinkCutter::is_held(uintptr_t address) const {
  if (address < lowest_ || address >= highest_) return false;
  const auto is_below = [](uintptr_t address, const heap::QuarantineBitmap* bitmap) {
    return address < bitmap->span->start;
  };
  heap::QuarantineBitmap* bitmap =
      *(std::upper_bound(bitmaps_.begin(), bitmaps_.end(), address, is_below) - 1);
  if (address >= bitmap->span->end()) return false;
  const size_t slot = heap::slot_of(bitmap->span, address);
  return slot < size_t{bitmap->words} * 64 && test_bit(bitmap->held(), slot);
}

bool LinkCutter::cut_words(uintptr_t start, size_t bytes) const {
  bool has_cut = false;
  for (uintptr_t at = start; at < start + bytes; at += sizeof(uint64_t)) {
    auto& place = *pointer_to<std::atomic<uint64_t>>(at);
    uint64_t word = place.load(kRelaxed);
    if (is_held(word & kAddressMask)) has_cut |= place.compare_exchange_strong(word, 0, kRelaxed);
  }
  return has_cut;
}

bool LinkCutter::cut_in(heap::QuarantineBitmap* bitmap) const {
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
    for (uint64_t bits = bitmap->held()[word] & bitmap->held_before()[word]; bits != 0;
         bits &= bits - 1) {
      const size_t slot = word * 64 + __builtin_ctzll(bits);
      has_cut |= cut_words(span.start + slot * span.slot_bytes, span.slot_bytes);
    }
  }
  return has_cut;
}

bool LinkCutter::cut(heap::QuarantineBitmap* batch) {
  bitmaps_.clear();
  for (heap::QuarantineBitmap* bitmap = batch; bitmap != nullptr; bitmap = bitmap->next_in_batch) {
    if (bitmap->count(bitmap->held()) != 0) bitmaps_.push_back(bitmap);
  }
  if (bitmaps_.size() == 0) return false;
  std::sort(bitmaps_.begin(), bitmaps_.end(),
            [](const heap::QuarantineBitmap* a, const heap::QuarantineBitmap* b) {
              return a->span->start < b->span->start;
            });
  lowest_ = bitmaps_[0]->span->start;
  highest_ = bitmaps_[bitmaps_.size() - 1]->span->end();
  bool has_cut = false;
  for (heap::QuarantineBitmap* bitmap : bitmaps_) has_cut |= cut_in(bitmap);
  return has_cut;
}

}  // namespace oakum::scan
