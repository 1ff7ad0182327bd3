// Tells which sites' objects dangling pointers hold in quarantine: exactly for those of a pool, and
// from samples for the rest.
#pragma once

#include "heap/ward.h"

namespace oakum::runtime::dangling {

// For a sampled object that enters the quarantine: ends its sample, and remembers its site.
void take_over_sample(heap::Ward* ward, uintptr_t object);

// For the keeper, after a mark and before its batch is released. Sets each site's dangling_bytes.
void attribute(heap::Ward* batch);

}  // namespace oakum::runtime::dangling
