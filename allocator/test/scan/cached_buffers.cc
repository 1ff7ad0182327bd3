#include "scan/saved.h"
#include "support/cached_buffer.h"
#include "support/leak.h"

using namespace test;

// Several times, since the keeper may empty the cache before it scans.
TEST(a_freed_buffer_in_its_threads_cache_is_no_object) {
  grow_heap();
  for (int round = 0; round < 3; ++round) {
    const uintptr_t freed = disguise(free_into_own_cache(400 * kKiB));
    scan(abi::kScanAndSave);
    CHECK(!Saved().slot_at(freed).is_live);
  }
}
