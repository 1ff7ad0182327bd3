// The kernel knows a process-shared futex by its file and offset while its page is shared, and by
// its address once that is private. A thread that waited across the change would never be woken, so
// such locks are made private from the start. Robust mutexes count as process-shared.
#include <pthread.h>

#include "entry/exports.h"
#include "spill/arena.h"
#include "spill/privatize.h"

namespace oakum::entry {
namespace {

using ReadAttribute = Next<int(const void*, int*)>;

constinit ReadAttribute mutex_is_robust("pthread_mutexattr_getrobust");
constinit ReadAttribute mutex_is_shared("pthread_mutexattr_getpshared");
constinit ReadAttribute cond_is_shared("pthread_condattr_getpshared");
constinit ReadAttribute rwlock_is_shared("pthread_rwlockattr_getpshared");
constinit ReadAttribute barrier_is_shared("pthread_barrierattr_getpshared");

void make_private_if(ReadAttribute& reader, const void* attributes, void* lock, size_t bytes) {
  if (attributes == nullptr || arena::range_containing(address_of(lock), 1) == nullptr) return;
  int value = 0;
  if (reader.get()(attributes, &value) == 0 && value != 0) make_private(lock, bytes);
}

}  // namespace

OAKUM_FORWARD(int, sem_init, void* semaphore, int shared, unsigned value) {
  if (shared != 0) make_private(semaphore, 2 * sizeof(uint32_t));
  return next_sem_init.get()(semaphore, shared, value);
}

OAKUM_FORWARD(int, pthread_mutex_init, void* mutex, const void* attributes) {
  make_private_if(mutex_is_robust, attributes, mutex, sizeof(pthread_mutex_t));
  make_private_if(mutex_is_shared, attributes, mutex, sizeof(pthread_mutex_t));
  return next_pthread_mutex_init.get()(mutex, attributes);
}

OAKUM_FORWARD(int, pthread_cond_init, void* condition, const void* attributes) {
  make_private_if(cond_is_shared, attributes, condition, sizeof(pthread_cond_t));
  return next_pthread_cond_init.get()(condition, attributes);
}

OAKUM_FORWARD(int, pthread_rwlock_init, void* lock, const void* attributes) {
  make_private_if(rwlock_is_shared, attributes, lock, sizeof(pthread_rwlock_t));
  return next_pthread_rwlock_init.get()(lock, attributes);
}

OAKUM_FORWARD(int, pthread_barrier_init, void* barrier, const void* attributes, unsigned count) {
  make_private_if(barrier_is_shared, attributes, barrier, sizeof(pthread_barrier_t));
  return next_pthread_barrier_init.get()(barrier, attributes, count);
}

// glibc keeps the word that pthread_join waits on in the thread's stack, as a process-shared futex.
OAKUM_FORWARD(int, pthread_attr_setstack, void* attributes, void* stack, size_t bytes) {
  make_private(stack, bytes);
  return next_pthread_attr_setstack.get()(attributes, stack, bytes);
}

}  // namespace oakum::entry
