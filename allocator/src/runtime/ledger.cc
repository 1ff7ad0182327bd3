#include "runtime/ledger.h"

#include "os/memory.h"

namespace oakum::runtime {
namespace {

// They read as zeroes afterwards.
void drop_whole_pages(const void* begin, const void* end) {
  const uintptr_t first = round_up(address_of(begin), os::page_bytes());
  const size_t bytes = excess(round_down(address_of(end), os::page_bytes()), first);
  if (bytes != 0) os::advise(first, bytes, MADV_DONTNEED);
}

void drop_page_map(uintptr_t start, uintptr_t end) {
  while (start < end) {
    const heap::page_map::Leaf* leaf = heap::page_map::leaf_of(start);
    const size_t first = heap::page_map::index_of(start);
    const size_t count = min((end - start) / heap::kSliceBytes, heap::page_map::kFanOut - first);
    drop_whole_pages(leaf->tags + first, leaf->tags + first + count);
    drop_whole_pages(leaf->spans + first, leaf->spans + first + count);
    start += count * heap::kSliceBytes;
  }
}

}  // namespace

void retire_group(const heap::arena::Lane& lane, Ledger& ledger, size_t group) {
  constexpr size_t kGroupBytes = kGroupSlices * heap::kSliceBytes;
  if (!os::replace_with_anonymous(lane.start + group * kGroupBytes, kGroupBytes, PROT_NONE)) return;
  GroupRecord& record = ledger.groups[group];
  record.retired = record.all_private = true;
  record.has_detached = false;
  // A page of records serves several groups.
  size_t first = group;
  size_t end = group + 1;
  while (first != 0 && ledger.groups[first - 1].retired) --first;
  while (end != ledger.group_count() && ledger.groups[end].retired) ++end;
  drop_whole_pages(ledger.slices + first * kGroupSlices, ledger.slices + end * kGroupSlices);
  drop_page_map(lane.start + first * kGroupBytes, lane.start + end * kGroupBytes);
}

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
