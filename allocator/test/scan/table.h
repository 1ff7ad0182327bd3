#pragma once

#include <sys/mman.h>

#include "support/harness.h"

namespace test {

// A zeroed array outside the heap.
template <typename T>
class Table {
 public:
  // NOLINTNEXTLINE(bugprone-sizeof-expression): an item may be a pointer
  explicit Table(size_t capacity) : bytes_((capacity + 1) * sizeof(T)) {
    items_ = static_cast<T*>(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    CHECK(items_ != MAP_FAILED);
  }
  ~Table() { munmap(items_, bytes_); }
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  T& operator[](size_t index) const { return items_[index]; }
  T* data() const { return items_; }

 private:
  size_t bytes_;
  T* items_;
};

}  // namespace test
