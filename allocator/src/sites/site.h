#pragma once

#include "heap/pool.h"
#include "sites/lifetimes.h"
#include "sites/unwinder.h"

namespace oakum::sites {

// What the routing policy remembers about a site.
struct Growth {
  uint64_t peak_bytes;
  uint64_t settled_bytes;  // the peak when it last stopped growing
  Millis peaked_at;
  uint32_t new_peaks;  // since then
  uint32_t times_settled;
  uint64_t allocated_objects;  // at the last review
  bool growing;
  bool churning;
  bool mature;  // its first burst is over
};

// Estimates from samples of the site's objects in the fast heap.
struct Sampled {
  // The sum of size times lifetime so far.
  double byte_ms_until(Millis now) const {
    return byte_ms + live_bytes * static_cast<double>(excess(now, counted_at));
  }

  // Its old bytes are stale in the same share as its old sampled objects. With none, that is
  // unknown.
  double stale_share() const { return looked_at_bytes > 0 ? untouched_bytes / looked_at_bytes : 0; }
  double stale_bytes() const { return min(old_bytes, live_bytes) * stale_share(); }
  double reused_share() const {
    return represented_bytes > 0 ? reused_bytes / represented_bytes : 0;
  }
  double staleness_unknown_bytes() const {
    return looked_at_bytes > 0 ? 0 : min(old_bytes, live_bytes);
  }

  double byte_ms;  // up to counted_at
  Millis counted_at;
  double live_bytes;
  double live_bytes_variance;
  double live_objects;
  double allocated_bytes;
  double allocated_objects;
  double old_bytes;  // allocated at least the stale time ago, as of the last census
  double old_bytes_so_far;
  // What its old sampled objects stand for; see usage/usage.cc.
  double looked_at_bytes;
  double untouched_bytes;
  // What all of them stand for, and those that were used since the publisher last saw the site
  // rise.
  double represented_bytes;
  double reused_bytes;
  Millis rose_at;
  uint32_t live_samples;
  bool has_freed;
  uint32_t samples_when_measured;
  // While measure_touched_shares() runs.
  uint32_t pages_seen;
  uint32_t pages_touched;
};

// Guarded by sites::lock. A feature keeps what only it needs in an Extension.
struct Site {
  Site* next_in_bucket;
  uint64_t id;
  heap::SizeClass size_class;
  Millis first_seen;
  Sampled sampled;
  // Sums over all samples, whose ratio turns slot bytes into the bytes that were asked for.
  uint64_t requested_bytes;
  uint64_t slot_bytes;
  Growth growth;
  heap::Pool* pool;         // null until it is first routed; the site is then never forgotten
  heap::Pool* placed_pool;  // likewise, until it is first placed
  uint32_t route;           // its last node in the route tree
  // What its route is for.
  bool routed;
  bool placed;
  bool common;                 // only to tell it from unrouted callers; see rare_site_sampler.h
  uint32_t touched_per_mille;  // see abi::Site
  Lifetimes lifetimes;
  uint32_t references;  // from features; they keep the site from being forgotten
  bool is_pinned;       // it stays routed, whatever the routing policy says
  Stack stack;          // cut back to what all its samples had in common

  using Figure = Published<uint64_t> heap::Pool::Tally::*;
  uint64_t in_placed_pool(Figure figure) const {
    return placed_pool != nullptr ? (placed_pool->tally.*figure).get() : 0;
  }
  uint64_t in_pools(Figure figure) const {
    return (pool != nullptr ? (pool->tally.*figure).get() : 0) + in_placed_pool(figure);
  }

  uint64_t watched_bytes() const { return pool != nullptr ? pool->tally.live_bytes.get() : 0; }
  uint64_t live_bytes() const {
    return static_cast<uint64_t>(sampled.live_bytes) + in_pools(&heap::Pool::Tally::live_bytes);
  }
  bool is_watched() const { return routed && (growth.growing || is_pinned); }
  uint64_t live_objects() const {
    return static_cast<uint64_t>(sampled.live_objects) + in_pools(&heap::Pool::Tally::live_objects);
  }
  uint64_t allocated_bytes() const {
    return static_cast<uint64_t>(sampled.allocated_bytes) +
           in_pools(&heap::Pool::Tally::allocated_bytes_total);
  }
  uint64_t allocated_objects() const {
    return static_cast<uint64_t>(sampled.allocated_objects) +
           in_pools(&heap::Pool::Tally::allocated_objects_total);
  }
  // Sites report what the program asked for, so that their rates match what their owners expect.
  uint64_t as_requested(auto bytes_of_slots) const {
    return static_cast<uint64_t>(static_cast<double>(bytes_of_slots) *
                                 static_cast<double>(requested_bytes) /
                                 static_cast<double>(max<uint64_t>(slot_bytes, 1)));
  }
};

// Of a Site and all its extensions.
inline constinit size_t site_record_bytes = sizeof(Site);

// A feature's own record of each site. It starts as zeroes, and is guarded like the site.
template <typename Record>
class Extension {
 public:
  // When a keeper starts, and so before the first site is made.
  void reserve() {
    if (offset_ != 0) return;
    offset_ = site_record_bytes;
    site_record_bytes += round_up(sizeof(Record), alignof(Site));
  }
  bool is_reserved() const { return offset_ != 0; }
  Record& of(const Site* site) const { return *pointer_to<Record>(address_of(site) + offset_); }

 private:
  size_t offset_ = 0;
};

}  // namespace oakum::sites
