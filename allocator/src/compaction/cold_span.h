// The keeper's record of one sparse span whose pages it gives back or merges: a shelved span of the
// fast heap, or a span of the watched heap that has returned to anonymous memory.
#pragma once

#include "base/bitmap.h"
#include "compaction/images.h"
#include "heap/shelf.h"
#include "os/memory.h"

namespace oakum {

// A bit for each page of a span.
using PageSet = uint64_t;

inline size_t size_of(PageSet pages) { return __builtin_popcountll(pages); }
inline bool has_page(PageSet pages, size_t page) { return (pages >> page & 1) != 0; }
inline size_t pages_per_slice() { return heap::kSliceBytes / os::page_bytes(); }

// Which of a span's slots are live.
struct LiveSlots {
  const heap::Span* span;
  const uint64_t* free_bits;
  size_t carved;

  PageSet pages() const;
  // For a span of one slice: fills in a mask for each page.
  policy::Occupancy describe(policy::PageMask* masks) const;
};

// Calls visit(offset, bytes) for each stretch of a page that the mask covers.
template <typename Visit>
void for_each_stretch(const policy::PageMask& mask, Visit visit) {
  constexpr size_t kParts = policy::PageMask::kParts;
  const size_t part_bytes = os::page_bytes() / kParts;
  for_each_set_run(mask.words, kParts, [&](size_t part, size_t count) {
    visit(part * part_bytes, count * part_bytes);
  });
}

// Only spans of one slice are merged, and only if their slots are smaller than a page: the program
// may protect or discard whole pages of a larger object.
struct ColdSpan : heap::ShelfTicket {
  static constexpr size_t kMaxPages = policy::ImagePlan::kMaxRunPages;
  static constexpr size_t kMaxRuns = kMaxPages / 2;

  uint32_t looked_at;
  ColdSpan* next;
  uintptr_t start;
  Image* image;      // that it maps, or null
  PageSet released;  // held no object, and were given back
  uint16_t shared;   // pages whose live objects are read from the image
  uint16_t hot;      // pages that changed between the last two looks
  uint16_t counted_slots;
  uint8_t size_class;
  uint8_t run_pages;
  uint8_t copied_pages;  // that the merge itself left with a copy of their own
  uint8_t patience_doublings;
  enum Stage : uint8_t { kPassedOver, kHashed, kReady } stage;
  bool watched;
  bool was_resting;
  bool awaits_relative;  // its last look was put off, since a forked relative shared its pages
  uint16_t run_offsets[kMaxRuns];
  uint8_t hashes[kMaxPages];

  size_t runs() const { return image != nullptr ? pages_per_slice() / run_pages : 0; }
  size_t image_page(size_t page) const { return run_offsets[page / run_pages] + page % run_pages; }

  bool is_dead() const;
  // Null once a watched span is dead.
  os::Lock* lock() const;
  // Under that lock or in a pause. False unless the span's free slots hold nothing that matters.
  bool read_slots(LiveSlots& slots) const;
  // By the program's wish, or because it is adopted.
  bool is_left_alone() const;
};

}  // namespace oakum
