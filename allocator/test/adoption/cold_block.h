// Memory that no route can catch, and that knows what it should hold.
#pragma once

#include <stdlib.h>
#include <sys/mman.h>

#include "compaction/sparse_heap.h"

// Always over the target, so that whatever is left alone is adopted.
#define ADOPT_AT_ONCE "OAKUM_MEMORY_TARGET=1"

namespace test {

constexpr size_t kPage = 4096;

inline uint64_t word_for(size_t index, uint64_t version) {
  return (index + (version << 40) + 1) * 0x9e37'79b9'7f4a'7c15;
}

// Words `first` to `end` of some memory.
inline void fill(uint64_t* words, size_t first, size_t end, uint64_t version = 0) {
  for (size_t index = first; index < end; ++index) words[index] = word_for(index, version);
}

inline void check(const uint64_t* words, size_t first, size_t end, uint64_t version = 0) {
  for (size_t index = first; index < end; ++index) {
    CHECK_THAT(words[index] == word_for(index, version), "wrong word %zu at %p, version %lu", index,
               static_cast<const void*>(words + index), version);
  }
}

inline size_t resident_bytes_of(const void* start, size_t bytes) {
  size_t resident = 0;
  for (size_t done = 0; done < bytes; done += kMiB) {
    unsigned char pages[kMiB / kPage] = {};
    const size_t step = bytes - done < kMiB ? bytes - done : kMiB;
    CHECK(mincore(const_cast<char*>(static_cast<const char*>(start)) + done, step, pages) == 0);
    for (const unsigned char page : pages) resident += (page & 1) * kPage;
  }
  return resident;
}

struct ColdBlock {
  explicit ColdBlock(size_t size)
      : bytes(size), words(static_cast<uint64_t*>(aligned_alloc(kPage, size))) {
    skip_without_pauses();
    fill(words, 0, count());
  }

  size_t count() const { return bytes / sizeof *words; }
  void rewrite(uint64_t version) const { fill(words, 0, count(), version); }
  void check(uint64_t version = 0) const { test::check(words, 0, count(), version); }
  size_t resident_bytes() const { return resident_bytes_of(words, bytes); }
  uint64_t* page(size_t index) const { return words + index * kPage / sizeof *words; }

  // Until the kernel says that no more than this is left in RAM.
  void await_spill(size_t most_bytes = 0) const {
    CHECK_THAT(eventually([&] { return resident_bytes() <= most_bytes; }),
               "%zu bytes stay in RAM; adoption's state is %u", resident_bytes(),
               static_cast<unsigned>(totals().adoption_state));
  }

  size_t bytes;
  uint64_t* words;
};

}  // namespace test
