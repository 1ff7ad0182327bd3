// The memory of placed sites: aligned 2 MiB mappings, filled as placement/packing_policy.h says.
#pragma once

#include "abi/segment.h"
#include "heap/pool.h"

namespace oakum::huge_pages {

extern os::Lock lock;

// A pool with the backing below.
struct PlacedPool : heap::Pool {
  Published<abi::Lifetime> lifetime;
  Published<bool> only_fills_gaps;
};

extern const heap::Backing backing;

size_t used_bytes();

// The rest is for the keeper.

// About once a second. Corrects overdue pages, and asks the kernel for huge ones where that is
// free.
void review(Millis now);
bool has_gaps_for(abi::Lifetime lifetime);

void describe(abi::Totals& totals, abi::LifetimeClass (&classes)[abi::kLifetimeCount]);
void reset_counters();

}  // namespace oakum::huge_pages
