#include "scan/window.h"

#include "base/bitmap.h"
#include "os/memory.h"

namespace oakum::scan {

void Window::open(uintptr_t slice, bool whole) {
  for (size_t age = 0; age < kSlices; ++age) {
    if (entries_[(newest_ - age) % kSlices].slice == slice) return;
  }
  Entry& entry = entries_[++newest_ % kSlices];
  close(entry);
  entry.slice = slice;
  uint8_t resident[heap::kSliceBytes / os::kSmallestPageBytes] = {};
  if (os::call(SYS_mincore, slice, heap::kSliceBytes, resident) != 0) return;
  for (size_t page = 0; page < heap::kSliceBytes / os::page_bytes(); ++page) {
    entry.absent_pages |= (~resident[page] & 1) << page;
  }
  entry.was_read_ahead =
      whole && entry.absent_pages != 0 && os::advise(slice, heap::kSliceBytes, MADV_WILLNEED);
}

// The kernel pages out only what we have mapped, and nothing that the program has mapped since.
void Window::close(Entry& entry) {
  const uint64_t absent = entry.absent_pages;
  for_each_set_run(&absent, 64, [&](size_t first, size_t count) {
    const uintptr_t start = entry.slice + first * os::page_bytes();
    for (size_t page = 0; entry.was_read_ahead && page < count; ++page) {
      static_cast<void>(*pointer_to<volatile char>(start + page * os::page_bytes()));
    }
    os::advise(start, count * os::page_bytes(), os::kAdvisePageOut);
  });
  entry = {};
}

void Window::close_all() {
  for (Entry& entry : entries_) close(entry);
}

}  // namespace oakum::scan
