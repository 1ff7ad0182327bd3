// A freed buffer that waits in its thread's cache is as free as any other.
#include <sys/mman.h>

#include "support/cached_buffer.h"
#include "support/leak.h"
#include "support/random.h"

using namespace test;

namespace {

constexpr size_t kBytes = 100 * kKiB;
constexpr char kDoubleFree[] = "oakum: free(): double free";

void* churn(void* seed) {
  Random random(address_of(seed));
  struct {
    void* start;
    size_t bytes;
  } buffers[16] = {};
  for (int step = 0; step < 3000; ++step) {
    const size_t index = random.below(16);
    const auto mark = static_cast<uint8_t>(16 * address_of(seed) + index);
    auto& [start, bytes] = buffers[index];
    CHECK(is_filled_with(start, bytes, mark));
    free(start);
    bytes = random.between(33 * kKiB, 200 * kKiB);
    start = calloc(1, bytes);
    CHECK(malloc_usable_size(start) >= bytes && is_filled_with(start, bytes, 0));
    memset(start, mark, bytes);
    if (random.one_in(200)) malloc_trim(0);
  }
  for (const auto& buffer : buffers) free(buffer.start);
  return nullptr;
}

}  // namespace

TEST(freeing_a_cached_buffer_again_aborts) {
  check_aborts(kDoubleFree, [] { opaque (&free)(free_into_own_cache(kBytes)); });
  check_aborts(kDoubleFree, [] { free(opaque(&realloc)(free_into_own_cache(kBytes), kBytes)); });
}

TEST(a_cached_buffer_leaves_ram_while_its_thread_sleeps) {
  grow_heap();
  const uintptr_t page = (address_of(free_into_own_cache(kBytes)) | 4095) + 1;
  CHECK(eventually([=] {
    unsigned char resident = 1;
    return mincore(reinterpret_cast<void*>(page), 1, &resident) != 0 || (resident & 1) == 0;
  }));
}

TEST(a_guard_page_does_not_pass_through_the_cache) {
  free_into_own_cache(kBytes);
  for (int round = 0; round < 10; ++round) {
    auto* buffer = static_cast<char*>(opaque(memset(malloc(kBytes), 1, kBytes)));
    CHECK(mprotect(buffer + 8192 - address_of(buffer) % 4096, 4096, PROT_NONE) == 0);
    free(buffer);
  }
}

TEST(threads_that_churn_buffers_share_none_and_leave_none_counted) {
  grow_heap();
  const size_t before = mallinfo2().uordblks;
  pthread_t threads[3];
  for (uintptr_t index = 0; index < 3; ++index) {
    threads[index] = start_thread(churn, reinterpret_cast<void*>(index + 1));
  }
  for (const pthread_t thread : threads) CHECK(pthread_join(thread, nullptr) == 0);
  const size_t after = mallinfo2().uordblks;
  CHECK(after < before + 32 * kKiB && before < after + 32 * kKiB);
}
