// Large objects that their thread keeps for itself once they are freed.
#pragma once

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "support/process.h"

namespace test {

// Frees a buffer that is full of ones, and returns it once one has not reached the page heap.
inline void* free_into_own_cache(size_t bytes) {
  static void* others[200];
  static size_t count;
  while (count < 200) {
    const auto take_turn = [](void* size) { return malloc(*static_cast<size_t*>(size)); };
    CHECK(pthread_join(start_thread(take_turn, &bytes), &others[count++]) == 0);
    void* buffer = memset(opaque(&malloc)(bytes), 1, bytes);
    const size_t idle_bytes = mallinfo2().keepcost;
    opaque (&free)(buffer);
    if (mallinfo2().keepcost == idle_bytes && !is_sampled_object(buffer)) return buffer;
  }
  CHECK(false);
  return nullptr;
}

}  // namespace test
