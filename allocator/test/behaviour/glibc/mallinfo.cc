#include <malloc.h>

#include "support/leak.h"

using namespace test;

namespace {

size_t bytes_in_use() {
  const struct mallinfo2 info = mallinfo2();
  return info.uordblks + info.hblkhd;
}

}  // namespace

TEST(mallinfo2_follows_objects_of_every_size_in_both_heaps) {
  constexpr size_t kTotalBytes = 32 * kMiB;
  constexpr size_t kSizes[] = {1024, 128 * kKiB, kTotalBytes};
  for (const size_t size : kSizes) {
    const size_t before = bytes_in_use();
    Leak leak(size);
    leak.grow(kTotalBytes);
    CHECK(bytes_in_use() - before == kTotalBytes);
    for (size_t index = 0; index < leak.size(); ++index) free(leak[index]);
    CHECK(bytes_in_use() == before);
  }
}
