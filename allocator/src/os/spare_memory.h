// Memory that was mapped ahead of a seccomp filter which forbids mmap. libc's malloc gets by on brk
// and on what it has, so such a filter must not starve ours.
#pragma once

#include "base/basics.h"

namespace oakum::os {

// Takes no lock, so a fork needs no care. Neighbouring ranges are not joined.
class SpareMemory {
 public:
  void begin(uintptr_t start, size_t bytes) {
    start_.set(start);
    bytes_.store(bytes, kRelease);
    give_back(start, bytes);
  }

  bool is_empty() const { return bytes_.load(kRelaxed) == 0; }
  bool contains(uintptr_t address) const {
    const size_t bytes = bytes_.load(kAcquire);
    return address - start_.get() < bytes;
  }

  // Whole pages, or 0. From the last range that fits, so the untouched first one is cut last.
  uintptr_t take(size_t bytes, size_t alignment) {
    for (size_t index = is_empty() ? 0 : kRanges; index-- > 0;) {
      for (uint64_t range = ranges_[index].load(kAcquire); range != 0;) {
        const uintptr_t first = start_.get() + (range >> 32) * kUnit;
        const uintptr_t end = first + static_cast<uint32_t>(range) * kUnit;
        const uintptr_t taken = round_up(first, alignment);
        if (bytes > excess(end, taken)) break;
        if (ranges_[index].compare_exchange_weak(range, pack(taken + bytes, end), kAcquire)) {
          return taken;
        }
      }
    }
    return 0;
  }

  // It must read as zeroes. With no place left in the table, the addresses are lost.
  void give_back(uintptr_t start, size_t bytes) {
    for (auto& range : ranges_) {
      uint64_t none = 0;
      if (range.compare_exchange_strong(none, pack(start, start + bytes), kRelease)) return;
    }
  }

 private:
  static constexpr size_t kRanges = 256;
  static constexpr size_t kUnit = 4096;

  uint64_t pack(uintptr_t first, uintptr_t end) const {
    return first == end ? 0 : (first - start_.get()) / kUnit << 32 | (end - first) / kUnit;
  }

  Published<uintptr_t> start_;
  std::atomic<size_t> bytes_{};              // release and acquire publish start_
  std::atomic<uint64_t> ranges_[kRanges]{};  // and here the zeroes; an offset above a length, or 0
};

inline constinit SpareMemory spare_memory;

}  // namespace oakum::os
