// Recognises the calls of routed sites: a tree of return addresses, innermost first, whose nodes
// each know the step to the next frame. Other callers leave it at the first frame that differs.
#pragma once

#include "sites/site.h"

namespace oakum::sites::routes {

// Threads notice a change at their next slow path.
extern Published<uint32_t> routed_sites[heap::kClassCount];

// The caller holds sites::lock, and the site has a pool. Does nothing if the tree is full.
void set_routed(Site* site, bool routed);

// Lock-free.
heap::Pool* match(heap::SizeClass size_class, Frame frame, StackWalker& walker);

}  // namespace oakum::sites::routes
