// exact/ is the runtime of programs built with `oakum cflags`: it records every access to every
// chunk of the heap. It depends on abi/, on src/base and src/os, on the unwinding parts of
// src/sites, on src/entry's export macros, and on glibc, whose allocator it wraps.
#pragma once

#include "base/basics.h"

namespace oakum::exact {

using ChunkId = uint32_t;  // 0 stands for none
using SiteId = uint32_t;
using Nanos = uint64_t;  // since recording began

// Accesses to one chunk. The range is in addresses, and is empty while low is above high.
struct Accesses {
  uint64_t reads = 0;
  uint64_t writes = 0;
  uintptr_t low = ~uintptr_t{0};
  uintptr_t high = 0;
};

// The first thread to touch a chunk owns it and counts with plain instructions. Other threads count
// apart and atomically, so nothing is lost and nothing is locked. The program's own synchronisation
// orders all this before free(); a snapshot of a running program may be a few accesses behind.
struct alignas(64) Chunk {
  static constexpr uint32_t kNoOwner = ~0U;

  // All that the owner's access touches is on this cache line.
  uint32_t owner = kNoOwner;
  bool live = false;
  bool withdrawn = false;  // its memory may be gone
  bool lent = false;       // code without hooks has had its address
  Nanos last_access = 0;
  Accesses by_owner{};
  Nanos first_access = 0;
  uintptr_t start = 0;

  Accesses by_others{};
  uint64_t bytes = 0;
  Nanos born = 0;
  union {
    SiteId site = 0;
    ChunkId next_spare;
  };
  uint32_t reads_before_vtable = 0;
  uintptr_t vtable = 0;  // the latest stored at its start

  uintptr_t end() const { return start + bytes; }
  Accesses accesses() const {
    return {by_owner.reads + by_others.reads, by_owner.writes + by_others.writes,
            min(by_owner.low, by_others.low), max(by_owner.high, by_others.high)};
  }
};

}  // namespace oakum::exact
