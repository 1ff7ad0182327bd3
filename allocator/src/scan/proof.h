// What a scan says about each site, and about the whole heap.
#pragma once

#include "scan/scan_client.h"
#include "sites/site.h"
#include "spill/slice_table.h"

namespace oakum::proof {

// What the last scan found at one site, in bytes of slots.
struct Proof {
  uint64_t pool_unreachable_bytes;
  uint64_t sampled_unreachable_bytes;  // an estimate, for the fast heap
  uint64_t reachable_stale_bytes;

  bool operator==(const Proof&) const = default;
};

extern sites::Extension<Proof> of_sites;

// Bytes are those of slots.
struct Totals {
  Millis taken_at;  // 0 before the first
  uint64_t reachable_bytes;
  uint64_t unreachable_bytes;
  uint64_t unreachable_objects;
  uint64_t reachable_stale_bytes;
  uint64_t fast_unreachable_bytes[heap::kClassCount];  // outside the pools
};

// The keeper's. It and every Site::proof are replaced together, before any other client's records.
extern Totals last;

// Takes part in every scan but the quick ones.
extern const ScanClient client;

// For a new keeper.
void forget();

void describe(Millis started_at, abi::Totals& totals);
// The caller holds sites::lock.
void describe(const sites::Site& site, abi::Site& record);

// For the marker: how many of the bytes that a sample stands for were probably stale.
uint64_t stale_bytes_of_sample(const sites::Site& site, uint64_t weight_bytes, Millis born_at);

// For the marker: how many of an object's bytes were stale at the snapshot.
class Staleness {
 public:
  explicit Staleness(const scan::Block& block);
  bool has_any() const { return slices_ != nullptr; }
  size_t bytes_in(size_t slot) const;

 private:
  const scan::Block& block_;
  const SliceRecord* slices_ = nullptr;  // from the block's first
};

}  // namespace oakum::proof
