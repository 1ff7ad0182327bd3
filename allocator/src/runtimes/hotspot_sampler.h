// JVMTI's allocation samples, each held by a weak reference until the collector clears it.
#pragma once

#include "runtimes/heap_watch.h"
#include "runtimes/jni.h"

// For the thread that watches the heap.
namespace oakum::runtimes::hotspot::sampler {

// Fails while another agent takes such samples.
bool start(Vm* vm);
void stop(Jni* jni);
// Returns when it is over.
void force_collection();
void take_census(Jni* jni, HeapWatch& watch);

}  // namespace oakum::runtimes::hotspot::sampler
