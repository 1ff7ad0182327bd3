#pragma once

#include "heap/span.h"

namespace oakum::adoption {

// Moves a large object's mappings, and with `has_records` their places, as move_pages() says. What
// the kernel will not move is copied.
void move_slices(const heap::Span& from, const heap::Span& to, bool has_records);

}  // namespace oakum::adoption
