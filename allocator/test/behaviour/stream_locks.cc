// libc's fork wants the list of streams, whose holder waits for a stream, whose holder allocates.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/leak.h"
#include "support/process.h"

using namespace test;

namespace {

// Takes every slow path, with objects from before the fork began and from after.
void use_the_heap(void* older) {
  older = realloc(older, 2 * kMiB);
  CHECK(older != nullptr && is_filled_with(older, kMiB, 7));
  free(older);
  static void* objects[5000];
  for (void*& object : objects) CHECK((object = calloc(1, 100)) != nullptr);
  for (void* object : objects) {
    CHECK(is_filled_with(object, 100, 0));
    free(object);
  }
  void* aligned = aligned_alloc(4096, kMiB);
  CHECK(aligned != nullptr && address_of(aligned) % 4096 == 0);
  free(aligned);
}

// On a machine too busy for this order, the test passes without proving much.
void fork_while_a_flush_waits(uint64_t hold_ms) {
  static FILE* stream;
  static const Gate stream_is_locked;
  static uint64_t held_ms;
  held_ms = hold_ms;
  stream = fopen("/dev/null", "we");
  const pthread_t holder = start_thread([](void*) -> void* {
    void* older = memset(malloc(kMiB), 7, kMiB);
    flockfile(stream);
    stream_is_locked.open();
    sleep_ms(held_ms);
    use_the_heap(older);
    void* kept = memset(malloc(kMiB), 7, kMiB);
    funlockfile(stream);
    return kept;
  });
  stream_is_locked.await();
  start_thread([](void*) -> void* {
    fflush(nullptr);
    return nullptr;
  });
  sleep_ms(1000);
  alarm(60);
  CHECK(succeeds(start_child([] { use_the_heap(memset(malloc(kMiB), 7, kMiB)); })));
  void* kept = nullptr;
  pthread_join(holder, &kept);
  use_the_heap(kept);
}

}  // namespace

TEST(fork_does_not_deadlock_with_a_flush_that_waits_for_a_reader) {
  fork_while_a_flush_waits(2000);
}

TEST_WITH(nor_if_that_takes_long_and_the_heap_is_spilling, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  fork_while_a_flush_waits(7000);
  CHECK(leak.is_intact());
}

// glibc's own fork would wait.
#ifndef __GLIBC__
TEST(fork_does_not_wait_for_a_flush_that_waits_for_the_forking_thread) {
  start_thread([](void*) -> void* { return nullptr; });  // musl locks no stream before this
  flockfile(stdout);
  start_thread([](void*) -> void* {
    fflush(nullptr);
    return nullptr;
  });
  sleep_ms(500);
  const uint64_t began = now_ms();
  CHECK(succeeds(start_child([] {})));
  CHECK(now_ms() - began < 4000);
}
#endif
