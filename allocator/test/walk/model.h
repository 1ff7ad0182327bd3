// What the program may assume of its objects, however they were allocated.
#pragma once

#include "support/harness.h"

namespace test {

// Every usable byte is the object's to write. Past 64 KiB only some are, to keep the walk quick.
struct Object {
  uint8_t* start;  // null if there is none
  size_t usable_bytes;
  uint64_t pattern;

  // Checks what the allocator returned, and fills it.
  static Object adopt(void* start, size_t bytes, size_t alignment, uint64_t pattern);

  void fill(uint64_t new_pattern);
  void check() const;
  // That `moved`, which realloc made from this object, still has its contents.
  void check_copy(const void* moved, size_t bytes) const;
};

void check_zeroed(const void* start, size_t bytes);

// A place for one object, which any thread may take a turn with.
struct Slot {
  // A slot that another thread held at a fork stays out of the child's reach for good.
  bool try_lock() { return !__atomic_exchange_n(&locked, true, __ATOMIC_ACQUIRE); }
  void unlock() { __atomic_store_n(&locked, false, __ATOMIC_RELEASE); }

  Object object;
  bool locked;
};

// Every object's contents, and that no two overlap. No other thread may be running.
void check_all(const Slot* slots, size_t count);

}  // namespace test
