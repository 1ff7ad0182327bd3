// The processor notes each access to a page in its page table. /proc/self/smaps adds those notes up
// for each mapping, and MADV_COLD wipes them. Neither changes a byte or causes a signal, so both
// are safe on private anonymous memory whatever else is happening to it.
#pragma once

#include "os/file.h"

namespace oakum::os {

struct MappingUse {
  size_t own_bytes;       // pages that were written; one that was only read is the kernel's zeroes
  size_t accessed_bytes;  // those of them that were accessed since the bits were cleared
  bool is_shared;         // with a forked relative, and the kernel then leaves the bits set
  bool is_doubtful;       // swapped, or not the mapping that was asked about
};

// The pages of a range that were ever read or written, as offsets from its start.
struct TouchedPages {
  size_t bytes;
  size_t start;
  size_t end;
};

// For the keeper thread. The kernel walks every mapping below the one asked about.
class AccessBits {
 public:
  bool open();

  void rewind(uintptr_t floor);
  // Ranges must rise. `more` is how many will follow, which bounds how far ahead it may read.
  MappingUse read(uintptr_t start, uintptr_t end, size_t more);

  // Of the mappings below `floor`, what the kernel has walked page by page since rewind().
  size_t passed_bytes() const { return passed_bytes_; }

  // Fails on locked memory. Skips pages that are shared, or that were just faulted in on another
  // processor, so those go on counting as accessed.
  static bool clear(uintptr_t start, size_t bytes);

  bool find_touched_pages(uintptr_t start, size_t bytes, TouchedPages& touched) const;

 private:
  bool take_line(size_t more, View& line);
  bool take_mapping(size_t more);

  File file_;
  File page_map_;
  uint64_t offset_ = 0;
  View unread_;
  uintptr_t start_ = 0;
  uintptr_t end_ = 0;
  MappingUse use_{};
  uintptr_t floor_ = 0;
  size_t passed_bytes_ = 0;
  char buffer_[4096] = {};
};

}  // namespace oakum::os
