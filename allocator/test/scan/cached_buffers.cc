#include "support/cached_buffer.h"
#include "support/leak.h"
#include "support/scans.h"

using namespace test;

// Several times, since the keeper may empty the cache before it scans.
TEST(a_freed_buffer_in_its_threads_cache_is_not_lost) {
  constexpr size_t kBytes = 400 * kKiB;
  grow_heap();
  const uint64_t lost_before = scan().unreachable_bytes;
  for (int round = 0; round < 4; ++round) {
    static const Gate freed;
    static const Gate scanned;
    const pthread_t owner = start_thread([](void*) -> void* {
      free_into_own_cache(kBytes);
      freed.open();
      scanned.await();
      return nullptr;
    });
    freed.await();
    CHECK(scan().unreachable_bytes < lost_before + kBytes);
    scanned.open();
    CHECK(pthread_join(owner, nullptr) == 0);
  }
}
