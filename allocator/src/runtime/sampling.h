// What happens to a sampled allocation, and to the sites that samples reveal.
#pragma once

#include "runtime/thread_state.h"
#include "sites/routes.h"

namespace oakum::runtime::sampling {

struct Request {
  size_t bytes;
  size_t slot_bytes;
  heap::SizeClass size_class;
  sites::Frame caller;
  size_t interval_bytes;
  bool regrown;        // by realloc
  bool fresh = false;  // a large object, in pages that were never touched
};

// Attributes `object` to its site, which may turn out to be growing. Returns the site's pools if it
// is routed or placed; the object is then not counted, since the caller will try them in its place.
// If it sets `specimen`, that is on record instead, and the caller must use it in the object's
// place.
sites::routes::Route record(const Request& request, uintptr_t object, bool may_route,
                            void** specimen = nullptr);

// Follows the lifetime of the object that a pool gave in place of a sample.
void record_pooled(const Request& request, uintptr_t object);

void forget(uintptr_t object);
// For any object of a pool that is freed.
void forget_pooled(heap::WatchedSpan* span, uintptr_t object);

// For the keeper, about once a second.
void review_sites(Millis now, bool routing);
// For the keeper, as soon as routing is turned on or off.
void reroute_sites(bool routing);

// Guarded by sites::lock.
extern uint64_t samples_total;
extern uint64_t dropped_samples_total;

}  // namespace oakum::runtime::sampling
