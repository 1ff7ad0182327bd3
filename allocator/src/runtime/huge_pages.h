// The memory of placed sites: aligned 2 MiB mappings, filled as policy/packing.h says.
#pragma once

#include "abi/segment.h"
#include "heap/pool.h"

namespace oakum::runtime::huge_pages {

extern os::Lock lock;

// For a sites::PlacedPool.
extern const heap::SpanSource source;

size_t used_bytes();

// The rest is for the keeper.

// About once a second. Corrects overdue pages, and asks the kernel for huge ones where that is
// free.
void review(Millis now);
bool has_gaps_for(abi::Lifetime lifetime);

void describe(abi::Totals& totals, abi::LifetimeClass (&classes)[abi::kLifetimeCount]);
void reset_counters();

}  // namespace oakum::runtime::huge_pages
