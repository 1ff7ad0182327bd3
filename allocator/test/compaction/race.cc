// Writers, blocking calls and forks against merges. It needs OAKUM_STATS_DIR and a short
// OAKUM_STALE_AFTER, and ends once MERGED_PAGES pages have been merged.
#include <stdio.h>

#include "compaction/sparse_heap.h"
#include "support/racers.h"

using namespace test;

namespace {

SparseHeap* heap;
bool stopping;

bool goes_on() { return !__atomic_load_n(&stopping, __ATOMIC_RELAXED); }

// Each object has one writer at most. Spans merge only if most of their pages are quiet.
bool is_hot(size_t index) { return address_of((*heap)[index]) % (64 * kKiB) < 4 * kKiB; }
bool is_warm(size_t index) { return !is_hot(index) && index % 2 == 0; }

void* write_hot_objects(void*) {
  static size_t hot[1 << 16];
  size_t count = 0;
  for (size_t index = 0; index < heap->size() && count < 1 << 16; ++index) {
    if (is_hot(index)) hot[count++] = index;
  }
  CHECK(count != 0);
  for (size_t next = 0; goes_on(); usleep(200)) {
    for (size_t step = 0; step < 1024; ++step) heap->rewrite(hot[next++ % count]);
  }
  return nullptr;
}

void* write_warm_objects(void*) {
  for (Random random(heap->size()); goes_on(); usleep(2000)) {
    const size_t index = random.below(heap->size());
    if (is_warm(index)) heap->rewrite(index);
  }
  return nullptr;
}

void check_a_forked_child() {
  CHECK(succeeds(start_child([] {
    for (size_t index = 0; index < heap->size(); ++index) {
      if (is_hot(index) || is_warm(index)) continue;
      heap->check(index);
      if (index % 64 == 1) heap->rewrite(index);
    }
  })));
}

void race_once(uint64_t keep_one_in, size_t bytes) {
  // The alignment keeps a site that grows again and again out of the watched heap.
  SparseHeap sparse(512, bytes, [](size_t size) { return aligned_alloc(512, size); });
  sparse.thin_out(keep_one_in);
  heap = &sparse;
  stopping = false;
  const uint64_t merged_before = totals().merged_pages_total;

  Racers racers;
  racers.start(
      [](size_t wanted) { return wanted <= 512 ? heap->take(heap->size() / 2) : nullptr; });
  const pthread_t writers[] = {start_thread(write_hot_objects), start_thread(write_warm_objects)};
  uint64_t polls = 0;
  await_totals("the heap merged", [&](const abi::Totals& now) {
    if (++polls % 8 == 0) check_a_forked_child();
    return now.merged_pages_total >= merged_before + sparse.size() / 4 &&
           now.compacted_bytes >= sparse.live_bytes() / 2;
  });
  __atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
  for (const pthread_t writer : writers) CHECK(pthread_join(writer, nullptr) == 0);
  racers.stop();
  sparse.free_all();
}

void race() {
  skip_without_pauses();
  const char* setting = getenv("MERGED_PAGES");
  const uint64_t wanted = setting != nullptr ? strtoull(setting, nullptr, 10) : 4000;
  const size_t bytes = wanted < 100'000 ? SparseHeap::kUsualBytes : 128 * kMiB;
  // With one in six, a span merges in several runs.
  for (size_t round = 0; totals().merged_pages_total < wanted; ++round) {
    race_once(round % 4 == 0 ? 6 : 12, bytes);
  }
  const abi::Totals end = next_totals();
  printf(
      "%lu pages merged and %lu split in %lu pauses, of %.2f ms on average; %lu given up; "
      "paused for %.1f%% of %.0f s\n",
      end.merged_pages_total, end.split_pages_total, end.pauses_total,
      static_cast<double>(end.paused_ns_total) / 1e6 /
          static_cast<double>(end.pauses_total + end.pauses_abandoned_total),
      end.pauses_abandoned_total,
      static_cast<double>(end.paused_ns_total) / 1e4 / static_cast<double>(end.uptime_ms),
      static_cast<double>(end.uptime_ms) / 1e3);
}

}  // namespace

TEST_WITH(writers_calls_and_forks_race_merges_unharmed, COMPACT_AT_ONCE) { race(); }

TEST_WITH(they_do_with_images_on_disk, "OAKUM_STALE_AFTER=100ms") { race(); }
