#include "scan/proof.h"

#include "base/bitmap.h"
#include "service/settings.h"
#include "sites/site_table.h"

namespace oakum::proof {

OAKUM_TABLE Totals last = {};
sites::Extension<Proof> of_sites;

namespace {

// The verdict is one Totals, then a SiteRecord for each site that has something to show.
enum Tag : uint16_t { kTotals, kSite };
struct SiteRecord {
  uint64_t id;
  Proof proof;
};

Millis snapshot_taken_at;

void forget_sites() {
  for (sites::Site* site : sites::table::all()) of_sites.of(site) = {};
}

uint64_t reachable_stale_bytes_in(const scan::Block& block) {
  const Staleness staleness(block);
  uint64_t bytes = 0;
  for (size_t word = 0; staleness.has_any() && word < block.words(); ++word) {
    const uint64_t reached = block.bits[word].live() & block.bits[word].marked;
    for (const size_t slot : SetBits{reached, word * 64}) bytes += staleness.bytes_in(slot);
  }
  return bytes;
}

void add_block(const scan::Block& block, Totals& totals) {
  uint64_t live = 0;
  uint64_t unreachable = 0;
  for (size_t word = 0; word < block.words(); ++word) {
    live += count_bits(block.bits[word].live());
    unreachable += count_bits(block.bits[word].unreachable());
  }
  const uint64_t unreachable_bytes = unreachable * block.slot_bytes;
  totals.reachable_bytes += live * block.slot_bytes - unreachable_bytes;
  totals.unreachable_bytes += unreachable_bytes;
  totals.unreachable_objects += unreachable;
  if (block.pooled() == nullptr) {
    totals.fast_unreachable_bytes[block.span->size_class] += unreachable_bytes;
    return;
  }
  Proof& proof = of_sites.of(static_cast<sites::Site*>(block.pooled()->pool->site));
  proof.pool_unreachable_bytes += unreachable_bytes;
  proof.reachable_stale_bytes += reachable_stale_bytes_in(block);
}

// The marker adds up in its own copy of the sites.
void judge(scan::Marker& marker, scan::VerdictWriter& verdict) {
  Totals totals{};
  totals.taken_at = snapshot_taken_at;
  forget_sites();
  for (const scan::Block& block : marker.heap()) add_block(block, totals);
  sites::table::for_each_sample([&](uintptr_t address, auto& site, uint64_t bytes, Millis born_at) {
    if (marker.heap().is_marked(address)) {
      of_sites.of(&site).reachable_stale_bytes += stale_bytes_of_sample(site, bytes, born_at);
    } else {
      of_sites.of(&site).sampled_unreachable_bytes += bytes;
    }
  });
  for (const sites::Site* site : sites::table::all()) {
    totals.reachable_stale_bytes += of_sites.of(site).reachable_stale_bytes;
  }
  verdict.send(kTotals, totals);
  for (const sites::Site* site : sites::table::all()) {
    if (of_sites.of(site) != Proof{}) verdict.send(kSite, SiteRecord{site->id, of_sites.of(site)});
  }
}

void receive(const scan::Record& record) {
  const os::Guard guard(sites::lock);
  if (const auto* totals = record.as<Totals>(kTotals)) {
    last = *totals;
    forget_sites();
  } else if (const auto* found = record.as<SiteRecord>(kSite)) {
    if (sites::Site* site = sites::table::find(found->id)) of_sites.of(site) = found->proof;
  }
}

}  // namespace

uint64_t stale_bytes_of_sample(const sites::Site& site, uint64_t weight_bytes, Millis born_at) {
  if (born_at + settings.stale_after > snapshot_taken_at) return 0;
  return static_cast<uint64_t>(static_cast<double>(weight_bytes) * site.sampled.stale_share());
}

constinit const ScanClient client{
    .need = [](Millis, const ScanHistory&) { return ScanNeed::kJoin; },
    .before_snapshot =
        [](Millis now) {
          snapshot_taken_at = now;
          return false;
        },
    .after_snapshot = nullptr,
    .judge = judge,
    .receive = receive,
    .finish = nullptr,
    .changes_marks = false};

void forget() {
  of_sites.reserve();
  last = {};
  const os::Guard guard(sites::lock);
  forget_sites();
}

void describe(Millis started_at, abi::Totals& totals) {
  if (last.taken_at == 0) return;
  totals.proved_uptime_ms = max<Millis>(excess(last.taken_at, started_at), 1);
  totals.reachable_bytes = last.reachable_bytes;
  totals.unreachable_bytes = last.unreachable_bytes;
  totals.unreachable_objects = last.unreachable_objects;
  totals.reachable_stale_bytes = last.reachable_stale_bytes;
}

void describe(const sites::Site& site, abi::Site& record) {
  const Proof& proof = of_sites.of(&site);
  record.reachable_stale_bytes = site.as_requested(proof.reachable_stale_bytes);
  if (site.pool != nullptr && site.pool->hides_pointers.get()) return;
  record.unreachable_bytes =
      site.as_requested(proof.pool_unreachable_bytes + proof.sampled_unreachable_bytes);
}

Staleness::Staleness(const scan::Block& block) : block_(block) {
  if (block.pooled() == nullptr || block.pooled()->pages.stale == 0) return;
  const arena::SpillRange& range = *arena::range_containing(block.start, 1);
  slices_ = SliceTable::of(range)->slices + (block.start - range.start) / heap::kSliceBytes;
}

// A small object goes by its first byte.
size_t Staleness::bytes_in(size_t slot) const {
  if (!has_any()) return 0;
  if (block_.slots != 1) {
    return slices_[slot * block_.slot_bytes / heap::kSliceBytes].age.stale ? block_.slot_bytes : 0;
  }
  size_t bytes = 0;
  for (size_t offset = 0; offset < block_.slot_bytes; offset += heap::kSliceBytes) {
    if (slices_[offset / heap::kSliceBytes].age.stale) {
      bytes += min(block_.slot_bytes - offset, heap::kSliceBytes);
    }
  }
  return bytes;
}

}  // namespace oakum::proof
