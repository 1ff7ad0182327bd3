// libc's fork wants the list of streams, whose holder waits for a stream, whose holder allocates.
#include <stdio.h>
#include <stdlib.h>

#include "support/process.h"

using namespace test;

TEST(fork_does_not_deadlock_with_a_flush_that_waits_for_a_reader) {
  static FILE* stream;
  static const Gate stream_is_locked;
  stream = fopen("/dev/null", "we");
  start_thread([](void*) -> void* {
    flockfile(stream);
    stream_is_locked.open();
    sleep_ms(2000);  // on a machine too busy for this order, the test passes without proving much
    free(malloc(kMiB));
    funlockfile(stream);
    return nullptr;
  });
  stream_is_locked.await();
  start_thread([](void*) -> void* {
    fflush(nullptr);
    return nullptr;
  });
  sleep_ms(1000);
  alarm(60);
  CHECK(succeeds(start_child([] {})));
}
