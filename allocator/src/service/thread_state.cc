#include "service/thread_state.h"

#include <pthread.h>

#include "heap/heap_registry.h"
#include "heap/metadata.h"

// Before glibc 2.34 these are in libpthread, and a program without it has no threads to clean up.
#pragma weak pthread_key_create
#pragma weak pthread_setspecific

namespace oakum {

constinit ThreadState no_thread_state;
OAKUM_THREAD_LOCAL ThreadState* this_thread = &no_thread_state;

namespace {

OAKUM_THREAD_LOCAL bool exiting;

pthread_key_t exit_key;
std::atomic<bool> has_exit_key;  // release and acquire publish the key

void detach_thread(void* state) {
  exiting = true;
  this_thread = &no_thread_state;
  heap::registry::retire(static_cast<ThreadState*>(state));
}

}  // namespace

void watch_thread_exits() {
  if (&pthread_key_create == nullptr) return;
  has_exit_key.store(pthread_key_create(&exit_key, detach_thread) == 0, kRelease);
}

ThreadState* attach_thread() {
  if (exiting) return nullptr;
  auto* state = static_cast<ThreadState*>(heap::registry::reuse());
  if (state == nullptr) {
    state = heap::metadata::create<ThreadState>();
    if (state == nullptr) return nullptr;
    state->sampler.seed(mix_bits(address_of(state)));
    heap::registry::add(state);
  }
  state->own_stack = {};
  this_thread = state;  // first, because pthread_setspecific may allocate
  if (has_exit_key.load(kAcquire)) pthread_setspecific(exit_key, state);
  return state;
}

}  // namespace oakum
