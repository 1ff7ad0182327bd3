// Threads that come and go, and threads on stacks from malloc.
#include <signal.h>
#include <stdlib.h>

#include "hazards/hazard.h"
#include "support/stats.h"

using namespace test;

TEST_WITH(ten_thousand_short_lived_threads_leak_into_the_spill_file, SPILL_AT_ONCE) {
  constexpr size_t kAtOnce = 20;
  constexpr size_t kThreads = 10'000;
  constexpr size_t kBytes = 4000;
  static uint8_t* leaked[kThreads];
  const auto body = [](void* argument) -> void* {
    const size_t index = address_of(argument);
    leaked[index] = static_cast<uint8_t*>(memset(malloc(kBytes), index % 255, kBytes));
    return malloc(1 + index % 5000);  // freed by another thread, once this one has ended
  };
  grow_heap();
  for (size_t first = 0; first < kThreads; first += kAtOnce) {
    pthread_t threads[kAtOnce];
    for (size_t each = 0; each < kAtOnce; ++each) {
      threads[each] = start_thread(body, reinterpret_cast<void*>(first + each));
    }
    for (const pthread_t thread : threads) {
      void* result = nullptr;
      CHECK(pthread_join(thread, &result) == 0 && result != nullptr);
      free(result);
    }
  }
  CHECK(eventually([] { return totals().spilled_bytes > kThreads * kBytes / 2; }));
  CHECK(eventually([] { return anonymous_bytes() < 16 * kMiB; }));
  for (size_t index = 0; index < kThreads; ++index) {
    CHECK(is_filled_with(leaked[index], kBytes, index % 255));
  }
}

// libc keeps the word that pthread_join waits on in the stack, and treats it as process-shared.
TEST_WITH(a_thread_on_a_watched_stack_can_be_joined_after_a_fork, SPILL_AT_ONCE) {
  constexpr size_t kStackBytes = 256 * kKiB;
  static const Gate may_end;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstack(&attributes, watched_object(kStackBytes), kStackBytes) == 0);
  const auto wait = [](void*) -> void* {
    may_end.await();
    return nullptr;
  };
  static pthread_t thread;
  CHECK(pthread_create(&thread, &attributes, wait, nullptr) == 0);
  const pthread_t joiner = start_thread([](void*) -> void* {
    pthread_join(thread, nullptr);
    return nullptr;
  });
  next_totals();  // time for it to fall asleep
  fork_once();
  may_end.open();
  CHECK(eventually([=] { return pthread_tryjoin_np(joiner, nullptr) == 0; }));
}

TEST_WITH(a_signal_is_handled_on_a_stack_that_has_spilled, SPILL_AT_ONCE) {
  constexpr size_t kStackBytes = 128 * kKiB;
  static volatile uintptr_t handled_at;
  Leak leak(kStackBytes);
  leak.grow_until_spilled();
  stack_t stack{};
  stack.ss_sp = leak.newest();
  stack.ss_size = kStackBytes;
  CHECK_CALL(sigaltstack(&stack, nullptr));
  struct sigaction action {};
  action.sa_handler = [](int) { handled_at = address_of(__builtin_frame_address(0)); };
  action.sa_flags = SA_ONSTACK;
  CHECK_CALL(sigaction(SIGUSR1, &action, nullptr));
  leak.grow_until_spilled();
  raise(SIGUSR1);
  CHECK(handled_at - address_of(stack.ss_sp) < kStackBytes);
}
