// From any address to its chunk, in constant time and with no lock.
#pragma once

#include "exact/tables.h"

namespace oakum::exact::chunk_map {

OAKUM_INLINE ChunkId id_at(uintptr_t address) {
  const Region* region = tables.regions[address / kRegionBytes % kRegionCount].load(kRelaxed);
  if (region == nullptr) return 0;
  const size_t offset = address % kRegionBytes;
  const ChunkId whole_page = region->pages[offset / kMapPageBytes];
  return whole_page != 0 ? whole_page : region->granules[offset / kGranuleBytes];
}

OAKUM_INLINE Chunk* find(const void* pointer) {
  const ChunkId id = id_at(address_of(pointer));
  return id != 0 ? &tables.records[id] : nullptr;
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
