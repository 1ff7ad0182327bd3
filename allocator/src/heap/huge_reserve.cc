#include "heap/huge_reserve.h"

#include "heap/page_heap.h"
#include "os/memory.h"

namespace oakum::heap::huge_reserve {
namespace {

using page_heap::kHugePageBytes;
using page_heap::kHugePageSlices;

// So that what is left over is a small part of the heap.
constexpr size_t kFromHeapBytes = 16 * kMiB;
// For a huge page's worth of growth, which makes 10 MB a second.
constexpr Millis kLongestStride = 200;
// A huge page usually costs a tenth of what small ones do. But the kernel may compact memory to
// find it, and a hypervisor that takes free ones back has to fault it in. One that costs twice what
// small pages would is the last for a thousand times as long as it took.
constexpr uint64_t kDearFaultNs = 1'000'000;
constexpr Millis kLongestRest = 60 * kSecond;

Published<bool> is_allowed;
// The next slice to hand out. At the start of a huge page, there is none. Relaxed, as the slices
// have never been written.
std::atomic<uintptr_t> next;
uintptr_t next_when_reviewed;

// Whoever takes the count at the end of a stride decides. All three are only hints.
std::atomic<size_t> slices_in_stride;
Published<Millis> stride_began_at;
Published<Millis> rest_until;

uintptr_t pop() {
  uintptr_t slice = next.load(kRelaxed);
  while (slice % kHugePageBytes != 0) {
    if (next.compare_exchange_weak(slice, slice + kSliceBytes, kRelaxed)) return slice;
  }
  return 0;
}

void replace(uintptr_t slice) {
  const uintptr_t rest = next.exchange(slice, kRelaxed);
  const size_t bytes = round_up(rest, kHugePageBytes) - rest;
  if (bytes != 0) page_heap::release(rest, bytes / kSliceBytes);
}

bool has_ended_fast_stride() {
  if (slices_in_stride.load(kRelaxed) < kHugePageSlices ||
      slices_in_stride.exchange(0, kRelaxed) < kHugePageSlices) {
    return false;
  }
  const Millis now = os::monotonic_ms();
  const bool was_fast = now - stride_began_at.get() <= kLongestStride;
  stride_began_at.set(now);
  return was_fast && now >= rest_until.get();
}

// The advice is withdrawn at once. That keeps the region one mapping, and keeps the kernel from
// filling in what is given back later.
void fault_in(uintptr_t start) {
  const uint64_t began_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
  os::advise(start, kHugePageBytes, MADV_HUGEPAGE);
  os::advise(start, kHugePageBytes, os::kAdvisePopulateWrite);
  os::advise(start, kHugePageBytes, MADV_NOHUGEPAGE);
  const uint64_t cost_ns = excess(os::clock_ns(CLOCK_THREAD_CPUTIME_ID), began_ns);
  if (cost_ns >= kDearFaultNs)
    rest_until.set(os::monotonic_ms() + min(cost_ns / 1000, kLongestRest));
}

}  // namespace

uintptr_t take_slice() {
  if (!is_allowed.get() || page_heap::idle_bytes() != 0) return 0;
  slices_in_stride.fetch_add(1, kRelaxed);
  if (const uintptr_t slice = pop()) return slice;
  if (page_heap::used_bytes() < kFromHeapBytes || !has_ended_fast_stride()) return 0;
  const uintptr_t start = page_heap::allocate_huge_page();
  if (start == 0) return 0;
  fault_in(start);
  replace(start + kSliceBytes);
  return start;
}

// With larger pages, a huge one is 32 MiB or more.
void allow(bool allowed) { is_allowed.set(allowed && os::page_bytes() == os::kSmallestPageBytes); }

void review() {
  if (next.load(kRelaxed) == next_when_reviewed) replace(0);
  next_when_reviewed = next.load(kRelaxed);
}

}  // namespace oakum::heap::huge_reserve
