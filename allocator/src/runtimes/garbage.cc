#include "runtimes/garbage.h"

#include "sites/site_table.h"

namespace oakum::runtimes::garbage {
namespace {

// Collections come further apart as a heap grows, so even of a leak most may be untried.
constexpr uint64_t kLeastSurvivingShare = 4;

struct {
  uint64_t count;
  Millis last_seen_at;  // 0 in a runtime that has none
  Millis tried_if_born_before;
} collections;

sites::Extension<uint64_t> surviving_bytes;

}  // namespace

// Sweeping is lazy, so a collection is known to be over only when the next has begun.
void note_collections(uint64_t count) {
  if (count == collections.count && collections.last_seen_at != 0) return;
  const Millis now = os::coarse_ms();  // as for a sample's birth
  collections = {count, now, count - collections.count > 1 ? now : collections.last_seen_at};
}

void start() { surviving_bytes.reserve(); }

void count_survivors() {
  const os::Guard guard(sites::lock);
  if (collections.last_seen_at == 0) return;
  for (const sites::Site* site : sites::table::all()) {
    surviving_bytes.of(site) = site->in_pools(&heap::Pool::Tally::live_bytes);
  }
  sites::table::for_each_sample([](uintptr_t, sites::Site& site, uint64_t bytes, Millis born_at) {
    if (born_at < collections.tried_if_born_before) surviving_bytes.of(&site) += bytes;
  });
}

bool may_be_all_of(const sites::Site& site) {
  return collections.last_seen_at != 0 && site.stack.lines != 0 && !site.stack.is_managed &&
         surviving_bytes.of(&site) < site.live_bytes() / kLeastSurvivingShare;
}

}  // namespace oakum::runtimes::garbage
