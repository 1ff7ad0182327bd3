#include "heap/heap_registry.h"

#include "heap/shared_spans.h"

namespace oakum::heap {
namespace {

// Grows only at its head, so it is walked without the lock. Release and acquire publish the heap.
std::atomic<ThreadHeap*> registered;
ThreadHeap* unused;
uint32_t last_id;
bool frees_are_diverted;

ThreadHeap the_locked_heap;

}  // namespace

os::Lock registry::lock;
os::Lock locked_heap::lock;

ThreadHeap* registry::reuse() {
  const os::Guard guard(lock);
  ThreadHeap* heap = unused;
  if (heap != nullptr) {
    unused = heap->next_unused;
    heap->orphaned.set(false);
  }
  return heap;
}

void registry::add(ThreadHeap* heap) {
  const os::Guard guard(lock);
  heap->set_id(++last_id);
  if (frees_are_diverted) heap->divert_frees();
  heap->next_registered = registered.load(kRelaxed);
  registered.store(heap, kRelease);
}

void registry::divert_frees() {
  const os::Guard guard(lock);
  frees_are_diverted = true;
  for (ThreadHeap* heap = first(); heap != nullptr; heap = heap->next_registered) {
    heap->divert_frees();
  }
}

ThreadHeap* registry::first() { return registered.load(kAcquire); }

void registry::retire(ThreadHeap* heap) {
  heap->orphaned.set(true);
  heap->abandon();
  const os::Guard guard(lock);
  heap->next_unused = unused;
  unused = heap;
}

void registry::orphan_all_but(const ThreadHeap* survivor) {
  for (ThreadHeap* heap = registered.load(kAcquire); heap != nullptr;
       heap = heap->next_registered) {
    if (heap == survivor) continue;
    heap->orphaned.set(true);
    heap->shrink_bins();
  }
}

void registry::share_returned_spans() {
  for (ThreadHeap* heap = registered.load(kAcquire); heap != nullptr;
       heap = heap->next_registered) {
    heap->share_returned();
  }
  shared_spans::destroy_emptied();
  empty_large_caches();
}

void registry::empty_large_caches() {
  for (ThreadHeap* heap = first(); heap != nullptr; heap = heap->next_registered) {
    heap->large_cache().empty();
  }
}

SlotCounts registry::count_slots(SizeClass size_class) {
  SlotCounts counts = ThreadHeap::counts_without_heap(size_class);
  counts.carved -= shared_spans::destroyed_slots(size_class);
  the_locked_heap.add_counts(size_class, counts);
  for (ThreadHeap* heap = registered.load(kAcquire); heap != nullptr;
       heap = heap->next_registered) {
    heap->add_counts(size_class, counts);
  }
  counts.carved = max<int64_t>(counts.carved, 0);
  counts.taken = clamp<int64_t>(counts.taken, 0, counts.carved);
  counts.cached = min(counts.cached, counts.taken);
  return counts;
}

size_t registry::count_large_bytes() {
  size_t bytes = large::live_bytes();
  for (ThreadHeap* heap = first(); heap != nullptr; heap = heap->next_registered) {
    bytes += heap->large_cache().live_bytes();
  }
  return max<int64_t>(static_cast<int64_t>(bytes), 0);
}

void* locked_heap::allocate(SizeClass size_class, bool& grew) {
  const os::Guard guard(lock);
  return the_locked_heap.allocate(size_class, grew);
}

ThreadHeap& locked_heap::heap() { return the_locked_heap; }

void locked_heap::release(SmallSpan* span, FreeSlot* slot) {
  const os::Guard guard(lock);
  the_locked_heap.release(span, slot);
}

}  // namespace oakum::heap
