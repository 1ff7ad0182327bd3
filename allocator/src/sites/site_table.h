// All known sites, and the live samples that point to them.
#pragma once

#include <span>

#include "base/callback.h"
#include "heap/metadata.h"
#include "sites/predictions.h"
#include "sites/site.h"

namespace oakum::sites {

// Guards all of sites/, except that routes are matched without it.
extern os::Lock lock;

namespace table {

struct Counts {
  uint64_t samples;
  uint64_t dropped_samples;
};
extern Counts counts;

// Null if the table is full.
Site* find_or_add(const Stack& stack, heap::SizeClass size_class);
Site* find(uint64_t id);
std::span<Site* const> all();
size_t size();
// The estimate for all sites together.
uint64_t sampled_live_bytes();

// Makes room, once the table is nearly full, by dropping sites that hold nothing. Takes the lock.
void forget_idle_sites(void (*before)(Site&));

// Counts the object as `bytes / probability` until remove_sample().
void add_sample(Site* site, uintptr_t address, size_t bytes, double probability);
// The same for an object that a pool counts, so that only its lifetime is of interest. Does nothing
// if its span already has such a sample.
void add_pooled_sample(heap::WatchedSpan* span, uintptr_t address, double probability);
// Does nothing for an object that is no sample. Tells what the object was counted as, if anything.
struct Removed {
  Site* site;
  uint64_t weight_bytes;
};
Removed remove_sample(uintptr_t address);

// Those that add_sample() counted.
// Visits each one's address, site, weight in bytes and time of birth.
void for_each_sample(Callback<uintptr_t, Site&, uint64_t, Millis> visit);

// Adds one part of the live samples to their sites' survivors. The lock may be let go in between.
constexpr size_t kCensusParts = 32;
void count_survivors(size_t part, Millis now, Millis old_after);
Millis first_sampled_at();

// Gives every site, and those yet to be seen, its prediction. Returns the ones that it replaces.
Predictions install(Predictions predictions);

// Finds how much of their objects the growing sites of large ones touch. In the spill file every
// page is resident, so only the samples that came before can tell. The first of those may have had
// an earlier buffer's pages, so while all is in RAM it looks again as they double.
void measure_touched_shares(bool is_all_in_ram);

// Of both kinds. The list only grows at its head, so it may be walked without the lock.
Chain<heap::Pool> pools();

inline uint64_t in_all_pools(Site::Figure figure) {
  uint64_t sum = 0;
  for (const heap::Pool* pool : pools()) sum += (pool->tally.*figure).get();
  return sum;
}
void enter_pool(heap::Pool* pool, Site* site, const heap::Backing& backing);

// Null once `pools_left` is used up.
template <typename Pool>
Pool* add_pool(Site* site, const heap::Backing& backing, size_t& pools_left) {
  auto* pool = pools_left != 0 ? heap::metadata::create<Pool>() : nullptr;
  if (pool == nullptr) return nullptr;
  --pools_left;
  enter_pool(pool, site, backing);
  return pool;
}

}  // namespace table

}  // namespace oakum::sites
