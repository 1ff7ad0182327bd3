// What every access reads. Programs read it too, in code from compiler/inline_hooks.h.
#pragma once

#include "entry/exports.h"
#include "exact/chunk.h"

namespace oakum::exact {

constexpr size_t kGranuleBytes = 16;  // no two chunks share one
constexpr size_t kMapPageBytes = 4096;
constexpr size_t kRegionBytes = 64 * kMiB;
constexpr size_t kRegionCount = (size_t{1} << 48) / kRegionBytes;

// A page that lies wholly in one chunk has a single entry, so a large chunk costs little to enter.
// Entries are written only by the thread that holds the memory, inside malloc or free.
struct Region {
  ChunkId pages[kRegionBytes / kMapPageBytes];
  ChunkId granules[kRegionBytes / kGranuleBytes];
};

// Relaxed throughout: the time carries no other data, and a new region is zeroes from the kernel.
struct Tables {
  std::atomic<Nanos> recent_time;
  Chunk* records;
  alignas(64) std::atomic<Region*> regions[kRegionCount];
};

// Needs no constructor, but is too large for clang to check as constinit.
OAKUM_EXPORT inline Tables tables asm("__oakum_tables_1") = {};

// 0 until the thread's first access to the heap.
OAKUM_EXPORT inline OAKUM_THREAD_LOCAL uint32_t thread_number asm("__oakum_thread_1");

}  // namespace oakum::exact
