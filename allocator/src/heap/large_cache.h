// A thread's freed large objects. Threads that take turns at the page heap spend most of their time
// on its lock and its cache lines, so these keep their records, marks and places in the page map.
#pragma once

#include "heap/large.h"

namespace oakum::heap {

class LargeCache {
 public:
  // These two are for its own thread. Null or false leaves it to the page heap.
  LargeSpan* take(size_t bytes);
  bool keep(LargeSpan* span);

  // For any thread. The keeper calls it each second, so a sleeping thread holds nothing for long.
  void empty();
  // What it has added to large::live_bytes(), modulo 2^64.
  size_t live_bytes() const { return live_bytes_.get(); }

 private:
  static constexpr size_t kMostSlices = 8;
  static constexpr size_t kWays = 8;

  // A way is a span's address or one of these. Unless it is closed, it holds its share of a budget.
  static constexpr uintptr_t kClosed = 0, kVacant = 1;
  using Way = std::atomic<uintptr_t>;

  Way* find_way(size_t slices);

  // By size. Whoever exchanges a span has it, and release and acquire pass its fields on.
  Way ways_[kMostSlices][kWays] = {};
  bool has_missed_[kMostSlices] = {};  // while another thread was using the page heap
  Published<size_t> live_bytes_;
};

}  // namespace oakum::heap
