// Tells which sites' objects dangling pointers hold in quarantine: exactly for those of a pool, and
// from samples for the rest.
#pragma once

#include "heap/quarantine_bitmap.h"
#include "sites/site.h"

namespace oakum::dangling {

extern sites::Extension<uint64_t> held_bytes;  // of slots

// For a sampled object that enters the quarantine: ends its sample, and remembers its site.
void take_over_sample(heap::QuarantineBitmap* bitmap, uintptr_t object);

// For the keeper, after a mark and before its batch is released. Sets `held_bytes`.
void attribute(heap::QuarantineBitmap* batch);

}  // namespace oakum::dangling
