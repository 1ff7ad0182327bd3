// Memory for the allocator's own records, kept apart from the program's objects.
#pragma once

#include <new>

#include "os/lock.h"

namespace oakum::heap::metadata {

extern os::Lock lock;

// Zeroed, or null. A size that is a multiple of 64 is aligned to 64.
void* allocate(size_t bytes);
void release(void* record, size_t bytes);

// An estimate of the RAM used: large tables are left out, as they are mostly untouched.
size_t used_bytes();

template <typename T>
T* create() {
  void* memory = allocate(sizeof(T));
  return memory != nullptr ? new (memory) T : nullptr;
}

template <typename T>
void destroy(T* record) {
  release(record, sizeof(T));
}

}  // namespace oakum::heap::metadata
