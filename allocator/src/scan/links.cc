#include "scan/links.h"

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
  const auto is_below = [](uintptr_t address, const heap::Ward* ward) {
    return address < ward->span->start;
  };
  heap::Ward* ward = *(std::upper_bound(wards_.begin(), wards_.end(), address, is_below) - 1);
  if (address >= ward->span->end()) return false;
  const size_t slot = heap::ward::slot_of(ward->span, address);
  return slot < size_t{ward->words} * 64 && test_bit(ward->held(), slot);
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

bool LinkCutter::cut_in(heap::Ward* ward) const {
  const heap::Span& span = *ward->span;
  if (span.slot_bytes >= heap::ward::kUntouchedFromBytes) {
    if (ward->gave_back_pages && test_bit(ward->held_before(), 0)) {
      os::advise(span.start, os::page_bytes(), MADV_DONTNEED);
    }
    return false;
  }
  if (has_cold_pages(span)) return false;
  bool has_cut = false;
  for (size_t word = 0; word < ward->words; ++word) {
    for (uint64_t bits = ward->held()[word] & ward->held_before()[word]; bits != 0;
         bits &= bits - 1) {
      const size_t slot = word * 64 + __builtin_ctzll(bits);
      has_cut |= cut_words(span.start + slot * span.slot_bytes, span.slot_bytes);
    }
  }
  return has_cut;
}

bool LinkCutter::cut(heap::Ward* batch) {
  wards_.clear();
  for (heap::Ward* ward = batch; ward != nullptr; ward = ward->next_in_batch) {
    if (ward->count(ward->held()) != 0) wards_.push_back(ward);
  }
  if (wards_.size() == 0) return false;
  std::sort(wards_.begin(), wards_.end(), [](const heap::Ward* a, const heap::Ward* b) {
    return a->span->start < b->span->start;
  });
  lowest_ = wards_[0]->span->start;
  highest_ = wards_[wards_.size() - 1]->span->end();
  bool has_cut = false;
  for (heap::Ward* ward : wards_) has_cut |= cut_in(ward);
  return has_cut;
}

}  // namespace oakum::scan
