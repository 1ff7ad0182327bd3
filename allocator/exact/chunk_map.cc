#include "exact/chunk_map.h"

#include "os/memory.h"

namespace oakum::exact::chunk_map {
namespace {

constexpr size_t kBlockBytes = kBlockRecords * sizeof(Chunk);

std::atomic<size_t> blocks_taken{1};  // the first would hold id 0

// Without huge pages, which would fill in the untouched parts of a sparse table.
uintptr_t map_sparse(size_t bytes, int protection) {
  const long mapped =
      os::call(SYS_mmap, 0, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (os::failed(mapped)) return 0;
  os::advise(mapped, bytes, MADV_NOHUGEPAGE);
  return mapped;
}

OAKUM_NOINLINE bool add_region(std::atomic<Region*>& entry) {
  const uintptr_t mapped = map_sparse(sizeof(Region), PROT_READ | PROT_WRITE);
  if (mapped == 0) return false;
  Region* none = nullptr;
  if (!entry.compare_exchange_strong(none, pointer_to<Region>(mapped), kRelaxed)) {
    os::unmap(mapped, sizeof(Region));
  }
  return true;
}

}  // namespace

// Inaccessible until it is needed, so that mlockall does not fill it.
bool reserve_records() {
  tables.records = pointer_to<Chunk>(map_sparse(kMaxBlocks * kBlockBytes, PROT_NONE));
  return tables.records != nullptr;
}

ChunkId add_block() {
  const size_t block = blocks_taken.fetch_add(1, kRelaxed);
  if (block >= kMaxBlocks) return 0;
  Chunk* first = tables.records + block * kBlockRecords;
  if (os::call(SYS_mprotect, first, kBlockBytes, PROT_READ | PROT_WRITE) != 0) return 0;
  return block * kBlockRecords;
}

bool prepare(uintptr_t start, size_t bytes) {
  for (size_t index = start / kRegionBytes; index <= (start + bytes) / kRegionBytes; ++index) {
    std::atomic<Region*>& entry = tables.regions[index % kRegionCount];
    if (entry.load(kRelaxed) == nullptr && !add_region(entry)) return false;
  }
  return true;
}

void assign(uintptr_t start, size_t bytes, ChunkId id) {
  const uintptr_t end = start + round_up(max<size_t>(bytes, 1), kGranuleBytes);
  for (uintptr_t at = start; at < end;) {
    Region& region = *tables.regions[at / kRegionBytes % kRegionCount].load(kRelaxed);
    const size_t offset = at % kRegionBytes;
    const size_t piece = min(end - at, kMapPageBytes - at % kMapPageBytes);
    if (piece == kMapPageBytes) {
      region.pages[offset / kMapPageBytes] = id;
    } else {
      ChunkId* granules = &region.granules[offset / kGranuleBytes];
      for (size_t i = 0; i < piece / kGranuleBytes; ++i) granules[i] = id;
    }
    at += piece;
  }
}

}  // namespace oakum::exact::chunk_map
