// scan/ finds out which objects can be reached. It depends on base/, os/, heap/ and sites/, and it
// takes no lock: it runs in the marker, a copy of the process, or while nothing else does.
#pragma once

#include "os/own_memory.h"

namespace oakum::scan {

// Grows in a mapping of its own, which is never taken for a root. Zeroed memory is an empty one.
template <typename T>
class Array {
 public:
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  size_t size() const { return size_; }
  T& operator[](size_t index) const { return items_[index]; }
  // Something was left out for want of memory.
  bool is_incomplete() const { return is_incomplete_; }

  void push_back(const T& item) {
    if (size_ == capacity_ && !reserve(max(4 * capacity_, 64 * kKiB / kItemBytes))) return;
    items_[size_++] = item;
  }

  // Items that were never written are zero, and take no RAM.
  bool resize(size_t size) {
    if (!reserve(size)) return false;
    size_ = size;
    return true;
  }

  void clear() {
    size_ = 0;
    is_incomplete_ = false;
  }

  void release() {
    if (items_ != nullptr) os::own_memory::unmap(address_of(items_), capacity_ * kItemBytes);
    *this = {};
  }

 private:
  static constexpr size_t kItemBytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression)

  bool reserve(size_t capacity) {
    if (capacity <= capacity_) return true;
    T* larger = pointer_to<T>(os::own_memory::map(capacity * kItemBytes));
    is_incomplete_ |= larger == nullptr;
    if (larger == nullptr) return false;
    if (items_ != nullptr) {
      __builtin_memcpy(larger, items_, size_ * kItemBytes);
      os::own_memory::unmap(address_of(items_), capacity_ * kItemBytes);
    }
    items_ = larger;
    capacity_ = capacity;
    return true;
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool is_incomplete_ = false;
};

}  // namespace oakum::scan
