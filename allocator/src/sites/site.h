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

// What the reclaim policy remembers about a site.
struct Losses {
  enum class Standing : uint8_t { kClear, kOnTrial, kLeaking };

  uint64_t reclaimed_bytes;
  uint64_t unreachable_bytes;  // in its pool, at the last scan
  // The most that a scan has found: in its pool, with what was reclaimed, and among its samples.
  uint64_t lost_bytes;
  uint64_t sampled_lost_bytes;
  // Its growth, in steps. It has gained a whole step since `grew_after`, which is 0 until then.
  uint64_t step_bytes;
  Millis stepped_at;
  Millis grew_after;
  uint64_t draining_bytes;  // reachable, in the spans that this verdict has set to drain
  uint64_t allocations;     // at the last scan
  double allocations_per_scan;
  // When its trial began, or it last lost an object.
  Millis pinned_at;
  uint64_t allocations_at_pin;
  Standing standing;
  uint8_t acquittals;

  // It stays routed, whatever the routing policy says.
  bool is_pinned() const { return standing != Standing::kClear; }
};

// What the placement policy remembers about a site.
struct Placement {
  enum class Role : uint8_t { kNone, kPacked, kFillsGaps };

  uint64_t allocated_objects;  // at the last review
  Millis barred_until;
  // Since it was last packed.
  uint64_t object_seconds;
  uint64_t freed_before;
  float per_second;
  uint8_t rounds_idle;
  uint8_t rounds_active;
  uint8_t times_barred;
  Role role;
};

// Its spans are in huge pages.
struct PlacedPool : heap::Pool {
  Published<abi::Lifetime> lifetime;
  Published<bool> only_fills_gaps;
};

// Estimates from samples of the site's objects in the fast heap.
struct Sampled {
  // The sum of size times lifetime so far.
  double byte_ms_until(Millis now) const {
    return byte_ms + live_bytes * static_cast<double>(excess(now, counted_at));
  }

  // Its old bytes are stale in the same share as its old specimens. With none, that is unknown.
  double stale_share() const { return looked_at_bytes > 0 ? untouched_bytes / looked_at_bytes : 0; }
  double stale_bytes() const { return min(old_bytes, live_bytes) * stale_share(); }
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
  // What its old specimens stand for; see runtime/staleness.h.
  double looked_at_bytes;
  double untouched_bytes;
  uint32_t live_samples;
  bool has_freed;
  // While measure_touched_shares() runs.
  uint32_t pages_seen;
  uint32_t pages_touched;
};

// What the last reachability scan found, in bytes of slots.
struct Proof {
  uint64_t pool_unreachable_bytes;
  uint64_t sampled_unreachable_bytes;  // an estimate, for the fast heap
  uint64_t reachable_stale_bytes;

  bool operator==(const Proof&) const = default;
};

struct History {
  uint32_t kib[abi::kHistoryLevels][abi::kHistoryPoints];
  uint32_t peak_kib;
  uint32_t rising_seconds;
};

// Guarded by sites::lock.
struct Site {
  Site* next_in_bucket;
  Site* next;
  Site* previous;
  uint64_t id;
  heap::SizeClass size_class;
  Stack stack;  // cut back to what all its samples had in common
  Millis first_seen;
  Sampled sampled;
  // Sums over all samples, whose ratio turns slot bytes into the bytes that were asked for.
  uint64_t requested_bytes;
  uint64_t slot_bytes;
  Growth growth;
  Proof proof;
  Losses losses;
  heap::Pool* pool;         // null until it is first routed; the site is then never forgotten
  PlacedPool* placed_pool;  // likewise, until it is first placed
  uint32_t route;           // its last node in the route tree
  // What its route is for.
  bool routed;
  bool placed;
  bool common;                 // only to tell it from strangers; see scout.h
  uint32_t touched_per_mille;  // see abi::Site
  History* history;            // null until it is large enough to publish
  Lifetimes lifetimes;
  Placement placement;
  Site* next_in_usage_entry;
  uint32_t usage_entry;          // from 1; see runtime/usage_log.h
  uint64_t dangling_bytes;       // of slots; see runtime/dangling.h
  uint32_t quarantined_samples;  // they keep the site from being forgotten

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
  // What it would hold without reclaim.
  uint64_t gross_bytes() const { return live_bytes() + losses.reclaimed_bytes; }
  bool is_watched() const { return routed && (growth.growing || losses.is_pinned()); }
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
  uint64_t as_requested(double bytes_of_slots) const {
    return static_cast<uint64_t>(bytes_of_slots * static_cast<double>(requested_bytes) /
                                 static_cast<double>(max<uint64_t>(slot_bytes, 1)));
  }
};

}  // namespace oakum::sites
