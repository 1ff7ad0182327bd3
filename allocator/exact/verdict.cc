#include "exact/verdict.h"

#include "exact/clock.h"
#include "os/memory.h"

namespace oakum::exact {
namespace {

// The trap stops before the first whole page, which the program may protect or never fault in.
uintptr_t trap_end(uintptr_t start, size_t bytes) {
  const uintptr_t first_page = round_up(start, os::kSmallestPageBytes);
  return first_page + os::kSmallestPageBytes <= start + bytes ? first_page : start + bytes;
}

bool any_set(uintptr_t from, uintptr_t to) {
  using Word __attribute__((may_alias, aligned(1))) = uint64_t;
  uint64_t bits = 0;
  for (; from + sizeof(Word) <= to; from += sizeof(Word)) bits |= *pointer_to<const Word>(from);
  for (; from < to; ++from) bits |= *pointer_to<const uint8_t>(from);
  return bits != 0;
}

uint32_t saturated(uint64_t count) { return min<uint64_t>(count, ~0U); }

}  // namespace

void set_trap(uintptr_t start, size_t bytes, size_t kept) {
  __builtin_memset(pointer_to(start + kept), 0, excess(trap_end(start, bytes), start + kept));
}

bool was_written_unseen(const Chunk& chunk) {
  const Accesses seen = chunk.accesses();
  const uintptr_t end = trap_end(chunk.start, chunk.bytes);
  if (seen.writes == 0) return any_set(chunk.start, end);
  return any_set(chunk.start, min(seen.low, end)) || any_set(max(seen.high, chunk.start), end);
}

bool is_trap_readable(const Chunk& chunk, uintptr_t& known_page) {
  for (uintptr_t page = round_down(chunk.start, os::kSmallestPageBytes);
       page < trap_end(chunk.start, chunk.bytes); page += os::kSmallestPageBytes) {
    if (page != known_page && !os::is_readable(page)) return false;
    known_page = page;
  }
  return true;
}

abi::UsageChunk describe(const Chunk& chunk, Nanos ended, bool seen_in_part) {
  constexpr uint32_t kAllKnown = abi::kChunkAccessKnown | abi::kChunkReadsKnown |
                                 abi::kChunkWritesKnown | abi::kChunkTimesKnown |
                                 abi::kChunkRangeKnown | abi::kChunkCountsKnown;
  const Accesses seen = chunk.accesses();
  abi::UsageChunk record{};
  record.site = chunk.site;
  record.flags = seen_in_part || chunk.lent ? 0 : kAllKnown;
  record.weight = 1;
  record.bytes = chunk.bytes;
  record.born_ns = chunk.born;
  record.ended_ns = max(ended, chunk.born);
  if (seen.low > seen.high) return record;

  record.flags |= abi::kChunkAccessed;
  if (seen.reads != 0) record.flags |= abi::kChunkRead;
  if (seen.writes != 0) record.flags |= abi::kChunkWritten;
  if (chunk.by_others.high != 0) record.flags |= abi::kChunkShared;
  record.first_access_ns = clamp(chunk.first_access, chunk.born, record.ended_ns);
  record.last_access_ns =
      clamp(clock::latest_for(chunk.last_access), record.first_access_ns, record.ended_ns);
  record.touched_start = min(excess(seen.low, chunk.start), chunk.bytes);
  record.touched_end = min(excess(seen.high, chunk.start), chunk.bytes);
  record.reads = saturated(seen.reads);
  record.writes = saturated(seen.writes);
  return record;
}

}  // namespace oakum::exact
