// Writers, system calls, direct I/O, frees and forks against adoption. It ends once ADOPTED_PAGES
// pages have been adopted.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "adoption/cold_block.h"
#include "support/leak.h"
#include "support/racers.h"

using namespace test;

namespace {

constexpr size_t kPageWords = kPage / 8;
constexpr size_t kPages = 2048;

bool stopping;
bool goes_on() { return !__atomic_load_n(&stopping, __ATOMIC_RELAXED); }

// One thread's pages, each with a version of its own.
struct Pages {
  void check(size_t page) const {
    test::check(block.words, page * kPageWords, (page + 1) * kPageWords, versions[page]);
  }
  void check_all() const {
    for (size_t page = 0; page < kPages; ++page) check(page);
  }
  void rewrite(size_t page) {
    check(page);
    fill(block.words, page * kPageWords, (page + 1) * kPageWords, ++versions[page]);
  }

  ColdBlock block{kPages * kPage};
  uint32_t versions[kPages] = {};
  Random random = Random::seeded();
};

void* write_and_fork(void*) {
  static Pages pages;
  for (size_t round = 0; goes_on(); usleep(200)) {
    pages.rewrite(pages.random.below(kPages));
    if (++round % 2000 != 0) continue;
    // The child outlives many of its parent's rewrites.
    const pid_t child = start_child([] {
      sleep_ms(150);
      pages.check_all();
    });
    for (size_t step = 0; step < 256; ++step, usleep(500)) pages.rewrite(step * 8 + round % 7);
    CHECK(succeeds(child));
  }
  pages.check_all();
  return nullptr;
}

// The kernel, or the device itself, writes the next version.
void read_into_pages(Pages& pages, int flags) {
  const char* directory = getenv("OAKUM_SPILL_DIR");
  CHECK(directory != nullptr);
  const int file = open(directory, O_TMPFILE | O_RDWR | flags, 0600);
  CHECK(file >= 0);
  auto* next = static_cast<uint64_t*>(aligned_alloc(kPage, kPage));
  for (; goes_on(); usleep(500)) {
    const size_t page = pages.random.below(kPages);
    pages.check(page);
    fill(next - page * kPageWords, page * kPageWords, (page + 1) * kPageWords,
         ++pages.versions[page]);
    CHECK(pwrite(file, next, kPage, 0) == kPage);
    CHECK(pread(file, pages.block.page(page), kPage, 0) == kPage);
    pages.check(page);
  }
  pages.check_all();
}

void* read_through_the_cache(void*) {
  static Pages pages;
  read_into_pages(pages, 0);
  return nullptr;
}

void* read_directly(void*) {
  static Pages pages;
  read_into_pages(pages, O_DIRECT);
  return nullptr;
}

// Buffers come, grow, are discarded in part and go, each while it may be on its way to the disk.
void* churn(void*) {
  struct Buffer {
    uint64_t* words;
    size_t count;
  } buffers[12] = {};
  for (Random random = Random::seeded(); goes_on(); usleep(random.below(20'000))) {
    Buffer& buffer = buffers[random.below(12)];
    check(buffer.words, 0, buffer.count);
    const size_t count = (random.one_in(16) ? 17 * kMiB : 40 * kKiB + random.below(3 * kMiB)) / 8;
    if (random.one_in(3) && buffer.count != 0) {
      buffer.words = static_cast<uint64_t*>(realloc(buffer.words, count * 8));
      check(buffer.words, 0, count < buffer.count ? count : buffer.count);
    } else {
      const uintptr_t page = (address_of(buffer.words) + kPage) / kPage * kPage;
      if (buffer.count != 0 && random.one_in(4)) {
        CHECK(madvise(reinterpret_cast<void*>(page), 4 * kPage, MADV_DONTNEED) == 0);
        CHECK(is_filled_with(reinterpret_cast<void*>(page), 4 * kPage, 0));
      }
      free(buffer.words);
      buffer.words = static_cast<uint64_t*>(calloc(count, 8));
      CHECK(is_filled_with(buffer.words, count * 8, 0));
    }
    fill(buffer.words, 0, buffer.count = count);
  }
  return nullptr;
}

}  // namespace

TEST_WITH(writers_calls_direct_io_and_forks_race_adoption_unharmed, ADOPT_AT_ONCE) {
  skip_without_pauses();
  const char* setting = getenv("ADOPTED_PAGES");
  const uint64_t wanted = setting != nullptr ? strtoull(setting, nullptr, 10) : 40'000;
  Racers racers;
  racers.start([](size_t bytes) { return aligned_alloc(512, bytes); });
  const pthread_t threads[] = {start_thread(write_and_fork), start_thread(read_through_the_cache),
                               start_thread(read_directly), start_thread(churn)};
  while (totals().adopted_pages_total < wanted) {
    const ColdBlock block(16 * kMiB);
    const uint64_t before = totals().adopted_pages_total;
    AWAIT(now.adopted_pages_total >= before + block.bytes / kPage);
    block.check();
    free(block.words);
  }
  __atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
  for (const pthread_t thread : threads) CHECK(pthread_join(thread, nullptr) == 0);
  racers.stop();
  const abi::Totals end = next_totals();
  printf("%lu pages adopted in %lu pauses and %.0f s\n", end.adopted_pages_total, end.pauses_total,
         static_cast<double>(end.uptime_ms) / 1e3);
}
