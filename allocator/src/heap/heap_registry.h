// Every thread heap that exists. A heap outlives its thread and serves the next one.
#pragma once

#include "heap/thread_heap.h"

namespace oakum::heap {

namespace registry {

extern os::Lock lock;

// A heap that an exited thread left, or null.
ThreadHeap* reuse();
void add(ThreadHeap* heap);
// The start of a list that only ever grows at its head.
ThreadHeap* first();
void retire(ThreadHeap* heap);
// For every heap, and those to come.
void divert_frees();

// In a forked child, the other threads' heaps may be mid-change, so they are never used again.
void orphan_all_but(const ThreadHeap* survivor);

// Frees up memory that was freed into the heaps of threads that are asleep or gone.
void share_returned_spans();
// The part of that which is safe whatever those threads were doing.
void empty_large_caches();

SlotCounts count_slots(SizeClass size_class);
size_t count_large_bytes();

}  // namespace registry

// Serves sampled objects, whose frees must not pass unseen, and threads that are exiting.
namespace locked_heap {

extern os::Lock lock;

void* allocate(SizeClass size_class, bool& grew);
void release(SmallSpan* span, FreeSlot* slot);
// For a scan, while nothing else runs.
ThreadHeap& heap();

}  // namespace locked_heap

}  // namespace oakum::heap
