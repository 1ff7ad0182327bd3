// All known sites, and the live samples that point to them.
#pragma once

#include "sites/site.h"

namespace oakum::sites {

// Guards all of sites/, except that routes are matched without it.
extern os::Lock lock;

namespace table {

// Null if the table is full.
Site* find_or_add(const Stack& stack, heap::SizeClass size_class);
Site* first();
size_t size();
// The estimate for all sites together.
uint64_t sampled_live_bytes();

// Makes room, once the table is nearly full, by dropping sites that hold nothing.
void forget_idle_sites();

// Counts the object as `bytes / probability` until remove_sample().
void add_sample(Site* site, uintptr_t address, size_t bytes, double probability);
// Does nothing for an object that is no sample.
void remove_sample(uintptr_t address);

// Finds how much of their objects the growing sites of large ones touch. In the spill file every
// page is resident, so only the samples that came before can tell.
void measure_touched_shares();

// Gives the site a pool, if it has none and the limit allows.
bool ensure_pool(Site* site);
// The list only grows at its head, so it may be walked without the lock.
heap::Pool* first_pool();

}  // namespace table

}  // namespace oakum::sites
