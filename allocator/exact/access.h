// Records one access. Safe anywhere: it takes no lock, reads no clock and leaves errno alone.
#pragma once

#include "exact/chunk_map.h"
#include "exact/clock.h"

namespace oakum::exact {

enum class Access : uint8_t { kRead, kWrite };

void record_unowned(uintptr_t address, size_t bytes, Access access, Chunk& chunk);

OAKUM_INLINE void record_owned(uintptr_t address, size_t bytes, Access access, Chunk& chunk) {
  Accesses& mine = chunk.by_owner;
  ++(access == Access::kRead ? mine.reads : mine.writes);
  chunk.last_access = clock::recent();
  if (address < mine.low) mine.low = address;
  if (address + bytes > mine.high) mine.high = address + bytes;
}

OAKUM_INLINE void record(const void* pointer, size_t bytes, Access access) {
  const uintptr_t address = address_of(pointer);
  const ChunkId id = chunk_map::id_at(address);
  if (id == 0 || bytes == 0) return;
  Chunk& chunk = tables.records[id];
  if (OAKUM_UNLIKELY(chunk.owner != thread_number)) {
    return record_unowned(address, bytes, access, chunk);
  }
  record_owned(address, bytes, access, chunk);
}

// The same out of line, for the many callers that are not worth a copy.
void record_read(const void* pointer, size_t bytes);
void record_write(const void* pointer, size_t bytes);
void record_update(const void* pointer, size_t bytes);

// Up to its terminator, or `limit` characters. Looks only inside chunks, so any pointer will do.
constexpr size_t kNoLimit = ~size_t{0};
void record_string(const void* text, Access access, size_t limit = kNoLimit);
void record_wide_string(const void* text, Access access, size_t limit = kNoLimit);

// From now on the chunk may be accessed unseen, so nothing is concluded from a lack of accesses.
inline void record_loan(const void* pointer) {
  if (Chunk* chunk = chunk_map::find(pointer)) chunk->lent = true;
}

}  // namespace oakum::exact
