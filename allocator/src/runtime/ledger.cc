#include "runtime/ledger.h"

#include "os/memory.h"

namespace oakum::runtime {

Ledger* catch_up(const heap::arena::Lane& lane, policy::Instant now) {
  Ledger* ledger = Ledger::of(lane);
  if (ledger == nullptr) return nullptr;
  const size_t count = lane.frontier.load(kAcquire) / heap::kSliceBytes;
  for (; ledger->slice_count < count; ++ledger->slice_count) {
    const size_t index = ledger->slice_count;
    SliceRecord& slice = ledger->slices[index];
    slice.age.since = now;
    // Until the kernel is asked, assume the worst.
    slice.resident_pages = slice.cache_pages = heap::kSliceBytes / os::page_bytes();
    ledger->cache_pages += slice.cache_pages;
    ledger->groups[index / kGroupSlices].all_private = false;
    ledger->revisit_soon(index);
  }
  return ledger;
}

}  // namespace oakum::runtime
