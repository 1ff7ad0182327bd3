// Keeps hold of pages while they are replaced, to find what a process that takes no turn wrote to
// them at the last moment. See os/remote_writes.h.
#pragma once

#include <fcntl.h>
#include <sys/uio.h>

#include "base/bitmap.h"
#include "os/memory.h"

namespace oakum::os {

// A pipe holds a reference to each page that is spliced into it, and no copy.
class OldPages {
 public:
  static constexpr size_t kMostPages = 16;  // a pipe's usual room

  OldPages() { call(SYS_pipe2, ends_, O_CLOEXEC | O_NONBLOCK); }
  ~OldPages() {
    for (const int end : ends_) call(SYS_close, end);
  }
  OldPages(const OldPages&) = delete;
  OldPages& operator=(const OldPages&) = delete;

  // The pages from `start` whose bits are set. False if it got none.
  bool hold(uintptr_t start, uint16_t pages) {
    iovec vectors[kMostPages];
    size_t count = 0;
    for (const size_t page : SetBits{pages}) {
      vectors[count++] = {pointer_to(start + page * page_bytes()), page_bytes()};
    }
    pages_ = pages;
    held_bytes_ = max(call(SYS_vmsplice, ends_[1], vectors, count, SPLICE_F_NONBLOCK), 0L);
    return held_bytes_ != 0;
  }

  // Calls visit(page, bytes) with what each holds by now, which is read into `buffer`.
  template <typename Visit>
  void let_go(uint8_t* buffer, Visit visit) const {
    if (held_bytes_ == 0 || call(SYS_read, ends_[0], buffer, held_bytes_) != held_bytes_) return;
    const uint8_t* old = buffer;
    for (const size_t page : SetBits{pages_}) {
      if (old < buffer + held_bytes_) visit(page, old);
      old += page_bytes();
    }
  }

  // Brings over each byte that changed in `old` since it was `copied`, unless a later write has
  // reached `current`. True if there was one.
  static bool carry_over(const uint8_t* old, const uint8_t* copied, uint8_t* current,
                         size_t bytes) {
    if (__builtin_memcmp(old, copied, bytes) == 0) return false;
    for (size_t index = 0; index < bytes; ++index) {
      uint8_t expected = copied[index];
      if (old[index] == expected) continue;
      std::atomic_ref(current[index]).compare_exchange_strong(expected, old[index], kRelaxed);
    }
    has_unruly_writer.set(true);
    return true;
  }

  // Set for good once that has happened.
  static inline constinit Published<bool> has_unruly_writer;

 private:
  uint16_t pages_ = 0;
  long held_bytes_ = 0;
  int ends_[2] = {-1, -1};
};

}  // namespace oakum::os
