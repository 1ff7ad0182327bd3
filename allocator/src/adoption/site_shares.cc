#include "adoption/site_shares.h"

#include "adoption/zones.h"
#include "heap/page_map.h"
#include "os/memory.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "spill/arena.h"

namespace oakum::adoption::site_shares {
namespace {

struct Share {
  uint64_t spilled_bytes;
  uint64_t stale_bytes;
};

sites::Extension<Share> shares;
Millis next_update;

// Counts `weight` for an object, in the share of its pages that are out of RAM.
void add(Share& share, uintptr_t start, size_t bytes, uint64_t weight, Millis now) {
  const size_t page_bytes = os::page_bytes();
  const uintptr_t end = round_up(start + bytes, page_bytes);
  start = round_down(start, page_bytes);
  Share pages{};
  for (uintptr_t at = start, next = 0; at < end; at = next) {
    next = min(round_down(at, heap::kSliceBytes) + heap::kSliceBytes, end);
    const Slice* slice = zones::slice_at(at);
    if (slice == nullptr) continue;
    const size_t count = count_bits(slice->absent >> at % heap::kSliceBytes / page_bytes &
                                    ((1U << (next - at) / page_bytes) - 1));
    pages.spilled_bytes += count;
    const bool is_stale = static_cast<uint32_t>(now - slice->history.since) >= settings.stale_after;
    pages.stale_bytes += is_stale ? count : 0;
  }
  const double per_page =
      static_cast<double>(weight * page_bytes) / static_cast<double>(end - start);
  share.spilled_bytes += static_cast<uint64_t>(per_page * static_cast<double>(pages.spilled_bytes));
  share.stale_bytes += static_cast<uint64_t>(per_page * static_cast<double>(pages.stale_bytes));
}

void add_samples(Millis now) {
  sites::table::for_each_sample([=](uintptr_t address, sites::Site& site, uint64_t weight, Millis) {
    const heap::Span* span = heap::page_map::span_of(address);
    if (span != nullptr)
      add(shares.of(&site), address, max<size_t>(span->slot_bytes, 1), weight, now);
  });
}

// Only the keeper destroys a pool's span.
void add_pooled(const Zone& zone, Millis now) {
  if (zone.tally.spilled == 0) return;
  for (size_t index = 0; index < kZoneSlices; ++index) {
    const uintptr_t start = zone.address_of(index);
    if (zone.slices[index].absent == 0 || arena::range_containing(start, 1) == nullptr) continue;
    const auto* span = static_cast<const heap::WatchedSpan*>(heap::page_map::span_of(start));
    if (span == nullptr) continue;
    const os::Guard guard(span->pool->lock);
    add(shares.of(static_cast<const sites::Site*>(span->pool->site)), start, heap::kSliceBytes,
        span->live * span->slot_bytes / span->slices, now);
  }
}

}  // namespace

void reserve() {
  shares.reserve();
  next_update = 0;
}

void update(Millis now) {
  if (now < next_update) return;
  const os::Guard guard(sites::lock);
  next_update = now + rest_after(1000, [=] {
                  for (const sites::Site* site : sites::table::all()) shares.of(site) = {};
                  add_samples(now);
                  for (const Zone* zone : Chain<Zone>{zones::all().front()}) add_pooled(*zone, now);
                });
}

// The estimate from access bits may already count the same bytes as stale.
void describe(const sites::Site& site, abi::Site& record) {
  const Share& share = shares.of(&site);
  record.spilled_bytes =
      min(record.spilled_bytes + site.as_requested(share.spilled_bytes), record.live_bytes);
  const uint64_t gain =
      excess(site.as_requested(share.stale_bytes), site.as_requested(site.sampled.stale_bytes()));
  record.stale_bytes += min(gain, excess(record.live_bytes, record.stale_bytes));
  record.staleness_unknown_bytes = excess(record.staleness_unknown_bytes, gain);
}

}  // namespace oakum::adoption::site_shares
