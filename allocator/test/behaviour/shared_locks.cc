// The kernel knows a waiter in a shared mapping by file and offset, and in a private one by
// address. A fork turns the one into the other, which must not lose a wake-up.
#include <limits.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

template <typename Lock>
Lock* watched() {
  Leak leak(1000);
  leak.grow_until_watched();
  return reinterpret_cast<Lock*>(leak.newest());
}

void check_is_woken_after_a_fork(void (*wait)(), void (*wake)()) {
  const auto run = [](void* body) -> void* {
    (*static_cast<void (**)()>(body))();
    return nullptr;
  };
  const pthread_t waiter = start_thread(run, &wait);
  next_totals();  // time for it to fall asleep
  CHECK(succeeds(start_child([] {})));
  wake();
  CHECK(eventually([=] { return pthread_tryjoin_np(waiter, nullptr) == 0; }));
}

}  // namespace

TEST_WITH(a_waiter_on_a_process_shared_semaphore_is_woken_after_a_fork, WATCH_WITH_ROOM) {
  static auto* semaphore = watched<sem_t>();
  CHECK(sem_init(semaphore, 1, 0) == 0);
  check_is_woken_after_a_fork([] { sem_wait(semaphore); }, [] { sem_post(semaphore); });
}

TEST_WITH(a_waiter_on_a_robust_mutex_is_woken_after_a_fork, WATCH_WITH_ROOM) {
  static auto* mutex = watched<pthread_mutex_t>();
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  CHECK(pthread_mutex_init(mutex, &robust) == 0 && pthread_mutex_lock(mutex) == 0);
  const auto unlock = [] { pthread_mutex_unlock(mutex); };
  check_is_woken_after_a_fork([] { pthread_mutex_lock(mutex); }, unlock);
}

// As std::future waits.
TEST_WITH(a_waiter_on_a_futex_that_is_not_marked_private_is_woken_after_a_fork, WATCH_WITH_ROOM) {
  constexpr int kWait = 0;
  constexpr int kWake = 1;
  static auto* word = watched<int>();
  *word = 0;
  check_is_woken_after_a_fork([] { syscall(SYS_futex, word, kWait, 0, nullptr); },
                              [] {
                                *word = 1;
                                syscall(SYS_futex, word, kWake, INT_MAX);
                              });
}
