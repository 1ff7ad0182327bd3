// The mark for a quarantine whose process is small enough to stand still for it. It has the
// marker's roots, but it takes every object outside the batch to be reachable, so it can read the
// heap straight through. That is several times as quick as following pointers, and needs no copy.
#pragma once

#include "heap/quarantine_bitmap.h"
#include "scan/roots.h"

namespace oakum::scan {

class Sweep {
 public:
  struct Means {
    os::File page_map;
    os::File memory;  // /proc/self/mem
    // Gives the bytes of some pages of the spill file that are not mapped, in `buffer` or in place.
    // Null ends the sweep.
    const void* (*read_unmapped)(uintptr_t start, size_t bytes, void* buffer);
    uint64_t most_root_bytes;
  };

  // Before the program is stopped. False if memory is short.
  bool prepare(heap::QuarantineBitmap* batch, const Means& means);
  // Afterwards, however it ended.
  void tidy();

  // These need the program to stand still. They move each sealed object that is pointed at to its
  // bitmap's held ones.
  void add_root(uintptr_t word);
  // False if there is memory that it could not read, and then the bitmaps prove nothing.
  bool run(const Mappings& mappings);

 private:
  // A bit for every 16 bytes of a slice.
  struct Cover {
    uint64_t words[heap::kSliceBytes / heap::kMinAlignment / 64];
  };
  static constexpr size_t kWindowPages = 512;

  void cover(uintptr_t start, size_t bytes);
  bool find_spans(const Mappings& mappings);
  void read_roots(const Mappings& mappings);
  void read_shared(uintptr_t start, uintptr_t end);
  void read_outside_batch(const heap::Span& span);
  void read_held();
  void read_objects(const heap::Span& span, size_t first_slot, size_t count);
  void read_pages(uintptr_t start, uintptr_t end, bool is_in_file);
  bool is_mapped(uintptr_t page, uintptr_t ahead);
  void read_words(uintptr_t start, uintptr_t end);

  // The range of bits 32 to 47 of the addresses in the batch.
  uint16_t lowest_leaf_ = 0;
  uint16_t highest_leaf_ = 0;
  // The filter, which rules most words out by their low 32 bits. Slices that differ only in the
  // other bits share a cover.
  Array<uint16_t> cover_of_slice_;
  Array<Cover> covers_;
  Array<uint16_t> covered_slices_;

  Array<const heap::Span*> spans_;
  heap::QuarantineBitmap* unscanned_ =
      nullptr;  // bitmaps with objects that are both sealed and held

  Means means_{};
  uintptr_t window_start_ = 0;
  uintptr_t window_end_ = 0;
  uint64_t window_[kWindowPages] = {};

  Array<uint8_t> buffer_;
  uintptr_t fetched_start_ = 0;
  uintptr_t fetched_end_ = 0;
  uintptr_t fetched_copy_ = 0;

  bool has_failed_ = false;
};

}  // namespace oakum::scan
