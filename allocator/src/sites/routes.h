// Recognises the calls of routed sites: a tree of return addresses, innermost first, whose nodes
// each know the step to the next frame. Other callers leave it at the first frame that differs.
// A site with source lines starts with two other nodes: its innermost line, then all of them.
#pragma once

#include "heap/thread_heap.h"
#include "sites/site.h"

namespace oakum::sites::routes {

// Threads notice a change at their next slow path.
extern Published<uint32_t> routed_sites[heap::kClassCount];
extern Published<uint32_t> placed_sites[heap::kClassCount];
// The innermost frames of both kinds, and perhaps of sites that have ceased to be either.
extern Published<heap::CallerSet> first_callers[heap::kClassCount];

// The caller holds sites::lock, and the site has the pool that it needs. These do nothing if the
// tree is full or the site's code was unloaded, and the last two leave half of it for the first.
void set_routed(Site* site, bool routed);
void set_placed(Site* site, bool placed);
void set_common(Site* site, bool common);

struct Route {
  heap::Pool* watched;
  heap::Pool* placed;
  bool common;

  bool has_pool() const { return watched != nullptr || placed != nullptr; }
};

// Lock-free.
Route match(heap::SizeClass size_class, const Frame& frame, OwnStack& own_stack);

}  // namespace oakum::sites::routes
