// What may truthfully be said about a chunk.
#pragma once

#include "abi/usage.h"
#include "exact/chunk.h"

namespace oakum::exact {

// Zeroes a new chunk's first bytes, but for the `kept` ones that realloc filled. Any that are later
// set, outside the touched range, give away a writer that has no hooks.
void set_trap(uintptr_t start, size_t bytes, size_t kept);
bool was_written_unseen(const Chunk& chunk);

// A library opened with RTLD_DEEPBIND can free a chunk behind our back. `known_page` spares a
// system call for each neighbour.
bool is_trap_readable(const Chunk& chunk, uintptr_t& known_page);

// The chunk as if it ended at `ended`. Times are rounded so as never to overstate waste.
abi::UsageChunk describe(const Chunk& chunk, Nanos ended, bool seen_in_part);

}  // namespace oakum::exact
