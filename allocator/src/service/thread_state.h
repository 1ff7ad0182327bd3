#pragma once

#include "heap/thread_heap.h"
#include "sites/rare_site_sampler.h"
#include "sites/sampler.h"
#include "sites/unwinder.h"

namespace oakum {

struct ClassSampling {
  uint32_t interval_bytes;  // that the gap was drawn with; 0 if it ends in no sample
  uint32_t dense_samples_left;
  sites::Thinning thinning;
  sites::RareSiteSampler rare_sites;
};

struct ThreadState : heap::ThreadHeap {
  int64_t quarantine_credit = 0;  // bytes that it may free before it tells the keeper
  size_t last_huge_bytes = 0;
  ClassSampling sampling[heap::kClassCount] = {};
  sites::Sampler sampler;
  sites::OwnStack own_stack;
  sites::Stack stack = {};  // of the sample that it is taking
};

// Stands in until a thread first allocates. Its bins are empty and its tag matches nothing, so the
// fast paths need no check for it, and never write to it.
extern ThreadState no_thread_state;
extern OAKUM_THREAD_LOCAL ThreadState* this_thread;

// From now on, a thread's heap is passed on when the thread exits.
void watch_thread_exits();

// Null once the thread has begun to exit, or when out of memory.
ThreadState* attach_thread();

}  // namespace oakum
