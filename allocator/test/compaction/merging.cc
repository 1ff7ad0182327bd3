// What becomes of a sparse heap that is left alone, and of a merged one that is not.
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "compaction/sparse_heap.h"
#include "support/leak.h"
#include "support/unseen.h"

using namespace test;

namespace {

// A page that is neither anonymous nor absent, after a read.
bool is_on_a_file_page(const void* address) {
  opaque(*static_cast<const volatile char*>(address));
  const int file = open("/proc/self/pagemap", O_RDONLY);
  uint64_t entry = 0;
  CHECK(pread(file, &entry, sizeof entry,
              static_cast<off_t>(address_of(address) / getpagesize() * sizeof entry)) ==
        sizeof entry);
  close(file);
  return (entry >> 61 & 1) != 0;
}

size_t count_on_file_pages(const SparseHeap& heap) {
  size_t count = 0;
  for (size_t index = 0; index < heap.size(); index += heap.size() / 256)
    count += is_on_a_file_page(heap[index]) ? 1 : 0;
  return count;
}

size_t a_merged_object(const SparseHeap& heap) {
  size_t index = heap.size() / 2;
  while (!is_on_a_file_page(heap[index])) CHECK(++index < heap.size());
  return index;
}

uint64_t shared_bytes() { return field_of("/proc/self/smaps_rollup", "Pss_Shmem:") * kKiB; }

bool agree(uint64_t said, uint64_t seen) {
  return 20 * (said > seen ? said - seen : seen - said) <= seen;
}

void check_saving(size_t object_bytes, uint64_t keep_one_in, uint64_t least_bytes) {
  skip_without_pauses();
  SparseHeap heap(object_bytes, 24 * kMiB);
  next_totals();
  const uint64_t before = memory_bytes();
  heap.thin_out(keep_one_in);
  AWAIT(now.compaction_saved_bytes >= least_bytes);
  heap.check_all();
  AWAIT(agree(now.compaction_saved_bytes, before - memory_bytes()) &&
        agree(now.anonymous_bytes + now.shared_bytes, memory_bytes()));
}

void check_fork(pid_t (*start_process)()) {
  SparseHeap heap(512);
  heap.thin_out();
  await_merge(heap);
  const Gate child_wrote;
  const Gate parent_is_done;
  const pid_t child = start_process();
  if (child == 0) {
    for (size_t index = 0; index < heap.size() / 2; ++index) heap.rewrite(index);
    child_wrote.open();
    parent_is_done.await();
    heap.check_all();
    _exit(0);
  }
  child_wrote.await();
  heap.rewrite_all();
  heap.free_all();
  AWAIT(now.compacted_bytes < 64 * kKiB);
  next_totals();
  parent_is_done.open();
  CHECK(succeeds(child));
  CHECK(eventually([] { return shared_bytes() < 512 * kKiB; }));
}

}  // namespace

TEST_WITH(the_kernel_confirms_what_merging_small_objects_saves, COMPACT_AT_ONCE) {
  check_saving(256, 20, 18 * kMiB);
}

TEST_WITH(it_does_for_objects_that_straddle_pages, COMPACT_AT_ONCE) {
  check_saving(208, 20, 17 * kMiB);
}

TEST_WITH(it_does_for_the_free_pages_between_larger_objects, COMPACT_AT_ONCE) {
  // At this size a good part of the objects are sampled, and their spans are left alone.
  check_saving(5120, 3, 6 * kMiB);
}

TEST_WITH(a_write_splits_its_own_page_and_a_free_splits_none, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  heap.thin_out();
  await_merge(heap);
  const size_t index = a_merged_object(heap);
  const size_t before = count_on_file_pages(heap);
  const uint64_t split = totals().split_pages_total;
  heap.rewrite(index);
  CHECK(!is_on_a_file_page(heap[index]) && count_on_file_pages(heap) + 2 >= before);
  AWAIT(now.split_pages_total > split);

  heap.thin_out(2);
  CHECK(count_on_file_pages(heap) >= before / 4 * 3);
  heap.check_all();
}

TEST_WITH(a_system_call_can_write_to_a_merged_object, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  heap.thin_out();
  await_merge(heap);
  void* object = heap.take(a_merged_object(heap));
  const int zeroes = open("/dev/zero", O_RDONLY);
  CHECK(read(zeroes, object, 64) == 64 && is_filled_with(object, 64, 0));
  heap.check_all();
}

TEST_WITH(pages_that_were_all_split_give_up_their_image_and_merge_again, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  heap.thin_out();
  const abi::Totals first = await_merge(heap);
  CHECK(eventually([&] {
    heap.rewrite_all();
    return shared_bytes() < 512 * kKiB;
  }));
  AWAIT(now.merged_pages_total >= first.merged_pages_total / 4 * 7 &&
        now.compaction_saved_bytes >= first.compaction_saved_bytes / 4 * 3);
  heap.check_all();
}

TEST_WITH(the_holes_of_merged_spans_are_used_before_the_heap_grows, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  next_totals();
  const uint64_t full = memory_bytes();
  heap.thin_out();
  await_merge(heap);
  heap.fill();
  heap.check_all();
  CHECK(eventually([&] { return memory_bytes() < full + kMiB; }));
  AWAIT(now.compaction_saved_bytes < kMiB);
}

TEST_WITH(merged_spans_that_die_become_plain_zeroed_memory, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  next_totals();
  const size_t mappings = mapping_count();
  heap.thin_out();
  CHECK(await_merge(heap).compaction_mappings >= 128);
  heap.free_all();
  AWAIT(now.compaction_mappings <= 32 && now.cached_bytes < kMiB && now.shared_bytes < 512 * kKiB);
  CHECK(mapping_count() <= mappings + 64);
  for (size_t bytes = 0; bytes < SparseHeap::kUsualBytes; bytes += 128 * kKiB) {
    CHECK(is_filled_with(calloc(128, kKiB), 128 * kKiB, 0));
  }
}

TEST_WITH(spans_of_a_thread_that_has_ended_merge_and_any_thread_can_free_them, COMPACT_AT_ONCE) {
  static SparseHeap* heap;
  pthread_join(start_thread([](void*) -> void* {
                 static SparseHeap own(512);
                 own.thin_out();
                 return heap = &own;
               }),
               nullptr);
  CHECK(heap != nullptr);
  await_merge(*heap);
  heap->free_all();
  AWAIT(now.compacted_bytes < 64 * kKiB);
}

TEST_WITH(a_double_free_in_a_merged_span_aborts, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  heap.thin_out();
  await_merge(heap);
  static void* object;
  object = heap.take(a_merged_object(heap));
  free(object);
  const Outcome outcome = run_in_child([] { free(object); });  // NOLINT(clang-analyzer-unix.Malloc)
  CHECK(WTERMSIG(outcome.wait_status) == SIGABRT &&
        strstr(outcome.errors, "double free") != nullptr);
}

TEST_WITH(parent_and_child_each_keep_their_view_of_merged_pages, COMPACT_AT_ONCE) {
  check_fork(fork);
}

TEST_WITH(they_do_after_a_fork_that_the_library_never_sees, COMPACT_AT_ONCE) {
  check_fork([] { return static_cast<pid_t>(unseen_call(SYS_clone, SIGCHLD)); });
}

TEST_WITH(a_child_uses_the_spans_that_it_inherits_and_merges_its_own, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  heap.thin_out();
  await_merge(heap);
  CHECK(succeeds(start_child([&] {
    heap.fill();
    grow_heap();
    heap.thin_out();
    AWAIT(now.merged_pages_total >= SparseHeap::kUsualBytes / getpagesize() / 3);
    heap.free_all();
  })));
  heap.check_all();
}

TEST_WITH(images_on_disk_leave_ram_and_come_back_intact, "OAKUM_STALE_AFTER=100ms") {
  // A slot in a living thread's cache would keep its image.
  static SparseHeap* heap;
  static uint64_t full;
  pthread_join(start_thread([](void*) -> void* {
                 static SparseHeap own(512);
                 full = memory_bytes();
                 own.thin_out();
                 return heap = &own;
               }),
               nullptr);
  CHECK(heap != nullptr);
  const uint64_t disk_bytes = await_merge(*heap).spill_file_bytes;
  AWAIT(now.spilled_bytes >= heap->live_bytes() / 2 && now.spill_cache_bytes < kMiB);
  CHECK(memory_bytes() < full - SparseHeap::kUsualBytes / 4 * 3);
  CHECK(backing_of((*heap)[a_merged_object(*heap)]) == Backing::kPrivateSpillFile);
  heap->rewrite_all();
  heap->free_all();
  AWAIT(now.spill_file_bytes + kMiB < disk_bytes);
}

TEST_WITH(images_that_the_spill_limit_refuses_stay_in_memory,
          "OAKUM_STALE_AFTER=100ms OAKUM_SPILL_LIMIT=64Ki") {
  SparseHeap heap(512);
  heap.thin_out();
  CHECK(await_merge(heap).spill_file_bytes <= 64 * kKiB && shared_bytes() > kMiB);
  heap.check_all();
}

TEST_WITH(merging_needs_no_spill_directory,
          "OAKUM_STALE_AFTER=100ms OAKUM_SPILL_DIR=/nonexistent") {
  SparseHeap heap(512);
  heap.thin_out();
  await_merge(heap);
  heap.check_all();
}

TEST_WITH(near_the_memory_target_merging_does_not_wait,
          "OAKUM_MEMORY_TARGET=8Mi OAKUM_SPILL_LIMIT=0 OAKUM_STALE_AFTER=1h") {
  SparseHeap heap(512);
  heap.thin_out();
  await_merge(heap);
  heap.check_all();
}

TEST_WITH(watched_spans_that_have_returned_to_memory_merge_too, "OAKUM_STALE_AFTER=100ms") {
  skip_without_pauses();
  Leak(1000).grow(32 * kMiB);  // from here on, a growing site is routed at once
  SparseHeap heap(512);
  size_t watched = 0;
  for (size_t index = 0; index < heap.size(); index += heap.size() / 16) {
    watched += backing_of(heap[index]) == Backing::kSharedSpillFile ? 1 : 0;
  }
  CHECK(watched >= 12);
  CHECK(eventually([&] {
    heap.rewrite_all();
    sleep_ms(30);
    return count_on_file_pages(heap) <= 16;  // of 256
  }));
  heap.thin_out();
  await_merge(heap);
  heap.check_all();
  heap.fill();
  heap.free_all();
  AWAIT(now.compacted_bytes < 64 * kKiB);
}

TEST_WITH(a_second_free_into_a_merged_span_aborts, COMPACT_AT_ONCE) {
  static SparseHeap heap(48);
  heap.thin_out();
  // The last to be freed stays in the thread's cache while its span is shelved.
  static void* cached = opaque(&heap)->take(heap.size() / 2);
  opaque (&free)(cached);
  await_merge(heap);
  check_aborts("double free", [] { opaque (&free)(cached); });
  check_aborts("double free", [] {
    void* object = heap.take(heap.size() / 3);
    opaque (&free)(object);
    opaque (&realloc)(object, 48);
  });
}
