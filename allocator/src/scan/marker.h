#pragma once

#include "scan/pace.h"
#include "scan/roots.h"
#include "scan/window.h"

namespace oakum::scan {

// The conservative mark: any word that points into a slot keeps that slot.
class Marker {
 public:
  // `finds_unaligned` adds pointers at any byte, as in packed records.
  Marker(HeapMap& heap, const os::File& page_map, bool finds_unaligned, Pace pace)
      : heap_(heap), page_map_(page_map), finds_unaligned_(finds_unaligned), pace_(pace) {}
  // False if memory is short.
  bool start();

  HeapMap& heap() const { return heap_; }
  uint64_t marked_bytes() const { return marked_bytes_; }  // of allocated slots

  // These two only begin to mark, and may be used again after finish().
  void add_root(uintptr_t word);
  void add_roots(uintptr_t start, uintptr_t end);
  // Marks all that can be reached from the roots so far.
  void finish();
  // The same, but the spilled pages that it read last stay in RAM until finish().
  void catch_up();

  // Calls visit(slot's address, word) for each word of every allocated slot that may be a pointer.
  // It marks nothing.
  void for_each_word(RangeVisitor visit);

 private:
  struct Piece {
    uintptr_t start;
    uintptr_t end;
  };

  void mark(uintptr_t address);
  void defer(Block& block, size_t slot);
  template <typename Visit>
  void read_range(uintptr_t start, uintptr_t end, bool continues, Visit visit);
  template <typename Visit>
  void read_slot(const Block& block, size_t slot, bool whole, Visit visit);
  void drain();
  void read_pending(Block& block);

  HeapMap& heap_;
  const os::File& page_map_;
  const bool finds_unaligned_;
  Pace pace_;
  uint64_t marked_bytes_ = 0;

  // Small objects that are yet to be read. Those that do not fit wait in their blocks, as do large
  // ones and those on disk.
  Array<Piece> stack_;
  size_t depth_ = 0;
  Array<Block*> queue_;  // a ring
  size_t queue_front_ = 0;
  size_t queue_length_ = 0;

  Window window_;
};

}  // namespace oakum::scan
