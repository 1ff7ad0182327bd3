// One record for each stack that has allocated, into which its dead chunks are folded.
#pragma once

#include "abi/usage.h"
#include "exact/chunk.h"
#include "exact/code_map.h"

namespace oakum::exact {

constexpr SiteId kMaxSites = 131072;
constexpr SiteId kNoSite = ~0U;

struct Site {
  Stack stack;  // never changes

  // Relaxed, and raced for: each value that a race may leave is a true one.
  Published<bool> seen_in_part;  // code without hooks allocates its chunks, or has written to one
  Published<uintptr_t> vtable;
  Published<uint32_t> vtable_reads;

  // Under the lock of its part of the chunk table.
  uint64_t live_bytes;
  abi::UsageSite sums;

  // Constructors and destructors give an object the vtables of its bases in turn. Its own is taken
  // to be the one under which it was read the most.
  void consider_vtable(const Chunk& chunk) {
    const uint32_t reads = chunk.accesses().reads - chunk.reads_before_vtable;
    if (chunk.vtable == 0 || reads < vtable_reads.get()) return;
    vtable.set(chunk.vtable);
    vtable_reads.set(reads);
  }
};

namespace site_table {

// Guards additions. No other lock is taken under it.
inline constinit os::Lock lock;
inline Site records[kMaxSites] = {};  // too large for clang to check as constinit

// kNoSite if the table is full. Locks only for a new site.
SiteId find_or_add(const Stack& stack);
SiteId count();

}  // namespace site_table

inline Site& site_of(const Chunk& chunk) { return site_table::records[chunk.site]; }

}  // namespace oakum::exact
