// From any address to its chunk, in constant time and with no lock.
#pragma once

#include "exact/chunk.h"

namespace oakum::exact::chunk_map {

constexpr size_t kGranuleBytes = 16;  // no two chunks share one
constexpr size_t kPageBytes = 4096;
constexpr size_t kRegionBytes = 64 * kMiB;
constexpr size_t kRegionCount = (size_t{1} << 48) / kRegionBytes;

// A page that lies wholly in one chunk has a single entry, so a large chunk costs little to enter.
// Entries are written only by the thread that holds the memory, inside malloc or free.
struct Region {
  ChunkId pages[kRegionBytes / kPageBytes];
  ChunkId granules[kRegionBytes / kGranuleBytes];
};

// Relaxed, because a new region is all zeroes from the kernel.
inline constinit std::atomic<Region*> regions[kRegionCount]{};
inline constinit Chunk* records = nullptr;

OAKUM_INLINE ChunkId id_at(uintptr_t address) {
  const Region* region = regions[address / kRegionBytes % kRegionCount].load(kRelaxed);
  if (region == nullptr) return 0;
  const size_t offset = address % kRegionBytes;
  const ChunkId whole_page = region->pages[offset / kPageBytes];
  return whole_page != 0 ? whole_page : region->granules[offset / kGranuleBytes];
}

OAKUM_INLINE Chunk* find(const void* pointer) {
  const ChunkId id = id_at(address_of(pointer));
  return id != 0 ? &records[id] : nullptr;
}

// These fail only for want of address space.
bool reserve_records();
bool prepare(uintptr_t start, size_t bytes);

// Records come in blocks, which are never given back. Returns the first of a new block, or 0.
constexpr ChunkId kBlockRecords = 1024;
constexpr size_t kMaxBlocks = 131072;
ChunkId add_block();

// The range must be prepared. An id of 0 takes the chunk out.
void assign(uintptr_t start, size_t bytes, ChunkId id);

}  // namespace oakum::exact::chunk_map
