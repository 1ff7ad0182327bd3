// Huge pages go to small objects while the heap grows fast and has room, and cost no RAM.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "support/process.h"

using namespace test;

namespace {

constexpr size_t kObjectBytes = 256;

uint64_t huge_bytes() { return field_of("/proc/self/smaps_rollup", "AnonHugePages:") * kKiB; }

void need_huge_pages() {
  char setting[64] = {};
  const int file = open("/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY);
  if (read(file, setting, sizeof setting - 1) <= 0 || strstr(setting, "[never]") != nullptr ||
      getpagesize() != 4096) {
    skip("this kernel has no transparent huge pages of 2 MiB");
  }
  close(file);
}

void add_objects(size_t bytes) {
  for (size_t added = 0; added < bytes; added += kObjectBytes) {
    *static_cast<char*>(opaque(malloc(kObjectBytes))) = 1;
  }
}

// Returns how much that took. `meanwhile` is called for each MiB.
template <typename Meanwhile>
size_t grow_until_huge(Meanwhile meanwhile) {
  need_huge_pages();
  size_t bytes = 0;
  for (; bytes < 48 * kMiB || huge_bytes() == 0; bytes += kMiB) {
    if (bytes >= 128 * kMiB) CHECK_THAT(false, "no huge page in %zu bytes", bytes);
    add_objects(kMiB);
    meanwhile();
  }
  return bytes;
}

}  // namespace

TEST(a_heap_that_grows_fast_gets_huge_pages_and_untouched_buffers_do_not) {
  const uint64_t before = anonymous_bytes();
  const size_t bytes = grow_until_huge([] { CHECK(opaque(malloc(512 * kKiB)) != nullptr); });
  CHECK(anonymous_bytes() < before + bytes + bytes / 32 + 3 * kMiB);
}

TEST(a_heap_that_grows_slowly_gets_none) {
  need_huge_pages();
  add_objects(14 * kMiB);
  for (int count = 0; count < 10; ++count) {
    sleep_ms(220);
    add_objects(kMiB);
  }
  CHECK(huge_bytes() == 0);
}

TEST_WITH(they_are_split_once_memory_is_short, "OAKUM_MODE=observe OAKUM_MEMORY_TARGET=400Mi") {
  grow_until_huge([] {});
  for (int count = 0; count < 32; ++count) {
    auto* ballast = static_cast<char*>(opaque(malloc(8 * kMiB)));
    memset(ballast, 1, 8 * kMiB);
  }
  CHECK(eventually([] { return huge_bytes() == 0; }));
}
