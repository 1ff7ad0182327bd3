#pragma once

#include "scan/heap_map.h"

namespace oakum::scan {

// Lets the marker read spilled pages a few at a time, and puts them out of RAM again afterwards.
class Window {
 public:
  static constexpr size_t kSlices = 64;

  // Before a slice of a block that is on disk is read. `whole` says that most of it will be.
  void open(uintptr_t slice, bool whole);
  void close_all();

 private:
  struct Entry {
    uintptr_t slice;
    uint16_t absent_pages;  // when it was opened
    bool was_read_ahead;
  };

  static void close(Entry& entry);

  Entry entries_[kSlices] = {};
  size_t newest_ = 0;
};

}  // namespace oakum::scan
