// A sampled allocation. These functions take sites::lock themselves.
#pragma once

#include "heap/page_map.h"
#include "sites/sampler.h"
#include "sites/site_table.h"

namespace oakum::sites {

struct Request {
  size_t bytes;
  size_t slot_bytes;
  heap::SizeClass size_class;
  Frame caller;
  size_t interval_bytes;
  bool regrown;        // by realloc
  bool fresh = false;  // a large object, in pages that were never touched
};

// Follows the lifetime of the object that a pool gave in place of a sample.
inline void record_pooled(const Request& request, uintptr_t object) {
  const os::Guard guard(lock);
  table::add_pooled_sample(static_cast<heap::WatchedSpan*>(heap::page_map::span_of(object)), object,
                           hit_probability(request.slot_bytes, request.interval_bytes));
}

inline void forget(uintptr_t object) {
  const os::Guard guard(lock);
  table::remove_sample(object);
}

// For any object of a pool that is freed.
inline void forget_pooled(heap::WatchedSpan* span, uintptr_t object) {
  if (span->timed_object.get() != object - span->start + 1) return;
  forget(object);
  span->timed_object.set(0);
}

}  // namespace oakum::sites
