// Cold memory of any shape leaves RAM, and no more of it than the target calls for.
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include <initializer_list>

#include "adoption/cold_block.h"
#include "support/leak.h"

#define TARGET_48 "OAKUM_MEMORY_TARGET=48Mi"

using namespace test;

namespace {

constexpr size_t kTarget = 48 * kMiB;
constexpr size_t kLeaked = 96 * kMiB;

// By the allocator's count, which has the file's pages, and by the kernel's.
void await_target() {
  next_totals();
  AWAIT(now.footprint_bytes <= kTarget && memory_bytes() <= kTarget);
}

void leak_and_read_back(size_t object_bytes, Leak::Allocate allocate) {
  skip_without_pauses();
  Leak leak(object_bytes, allocate);
  leak.grow(kLeaked);
  await_target();
  CHECK(leak.is_intact());
}

// NOLINTNEXTLINE(misc-no-recursion): each way down is a stack of its own
__attribute__((noinline)) void* by_way(unsigned level, unsigned way, size_t bytes) {
  if (level == 0) return opaque(malloc(bytes));
  if (way % 2 == 0) return opaque(by_way(level - 1, way / 2, bytes));
  return opaque(by_way(level - 1, opaque(way / 2), opaque(bytes)));
}

long major_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_majflt;
}

}  // namespace

TEST_WITH(one_block_that_was_loaded_and_never_used_leaves, TARGET_48) {
  const ColdBlock block(kLeaked);
  await_target();
  const abi::Totals settled = AWAIT(now.spilled_bytes == kLeaked - block.resident_bytes());
  CHECK_THAT(settled.adopted_bytes <= kLeaked - kTarget / 3, "%lu adopted", settled.adopted_bytes);
  block.check();
}

TEST_WITH(page_aligned_objects_leave, TARGET_48) {
  leak_and_read_back(kPage, [](size_t bytes) { return aligned_alloc(kPage, bytes); });
}

TEST_WITH(objects_of_thousands_of_stacks_leave, TARGET_48) {
  leak_and_read_back(1000, [](size_t bytes) {
    static unsigned way;
    return by_way(12, ++way, bytes);
  });
}

TEST_WITH(objects_leave_after_a_file_was_opened_for_direct_io, TARGET_48) {
  close(open("/proc/self/exe", O_RDONLY | O_DIRECT));
  leak_and_read_back(1000, malloc);
}

TEST_WITH(a_buffer_that_grows_by_realloc_leaves_and_is_never_read_back, TARGET_48) {
  skip_without_pauses();
  close(open("/proc/self/exe", O_RDONLY | O_DIRECT));  // or it would be born in the file
  uint64_t* words = nullptr;
  size_t count = 0;
  const auto grow_to = [&](size_t bytes) {
    for (size_t next = 0; count < bytes / 8; count = next) {
      next = count + 100'000;
      words = static_cast<uint64_t*>(realloc(words, next * 8));
      fill(words, count, next);
    }
  };
  grow_to(kLeaked);
  await_target();
  const long faults = major_faults();
  grow_to(2 * kLeaked);
  CHECK_THAT(major_faults() - faults < 1000, "%ld faults", major_faults() - faults);
  AWAIT(now.live_bytes >= 2 * kLeaked && now.footprint_bytes <= kTarget);
  check(words, 0, count);
}

TEST_WITH(only_the_busy_pages_of_a_slice_stay, ADOPT_AT_ONCE) {
  const ColdBlock block(16 * kMiB);
  const size_t pages = block.bytes / kPage;
  // One page of each slice is written in the first half, and read in the second.
  CHECK(eventually([&] {
    for (size_t page = 5; page < pages; page += 16) {
      const uint64_t word = opaque(*block.page(page));
      if (page < pages / 2) *static_cast<volatile uint64_t*>(block.page(page)) = word;
    }
    return block.resident_bytes() <= block.bytes / 8;
  }));
  block.check();
}

TEST_WITH(pages_that_are_rewritten_leave_again_with_no_more_disk_or_mappings, ADOPT_AT_ONCE) {
  const ColdBlock block(8 * kMiB);
  block.await_spill();
  const uint64_t file_bytes = next_totals().spill_file_bytes;
  const size_t mappings = mapping_count();
  for (uint64_t version = 1; version <= 2; ++version) {
    block.rewrite(version);
    block.await_spill();
    block.check(version);
  }
  CHECK(next_totals().spill_file_bytes <= file_bytes + kMiB && mapping_count() <= mappings + 8);
}

TEST_WITH(what_is_freed_gives_back_its_disk_and_is_zero_when_reused, ADOPT_AT_ONCE) {
  const ColdBlock run(8 * kMiB);
  const ColdBlock huge(40 * kMiB);
  run.await_spill();
  huge.await_spill();
  free(run.words);
  free(huge.words);
  AWAIT(now.spill_file_bytes < 4 * kMiB && now.adopted_bytes < 4 * kMiB);
  for (int count = 0; count < 32; ++count) CHECK(is_filled_with(calloc(kMiB, 1), kMiB, 0));
}

TEST_WITH(a_reader_that_goes_in_order_takes_few_faults, ADOPT_AT_ONCE) {
  const ColdBlock block(64 * kMiB);
  const size_t pages = block.bytes / kPage;
  for (const bool rises : {true, false}) {
    block.await_spill();
    next_totals();
    const long faults = major_faults();
    for (size_t step = 0; step < pages; ++step) {
      const size_t first = (rises ? step : pages - 1 - step) * kPage / 8;
      check(block.words, first, first + kPage / 8);
      if (step % 32 == 0) sleep_ms(1);  // so that a busy machine can keep ahead of it
    }
    CHECK_THAT(major_faults() - faults < static_cast<long>(pages / 3), "%ld faults on %zu pages",
               major_faults() - faults, pages);
  }
}

TEST_WITH(a_reader_that_goes_in_no_order_is_soon_relieved, ADOPT_AT_ONCE) {
  const ColdBlock block(128 * kMiB);
  const size_t pages = block.bytes / kPage;
  block.await_spill();
  next_totals();
  const long faults = major_faults();
  for (size_t step = 0; step < pages; ++step) {
    const size_t first = step * 7919 % pages * kPage / 8;
    check(block.words, first, first + kPage / 8);
    if (step % 8 == 0) sleep_ms(1);
  }
  CHECK_THAT(major_faults() - faults < static_cast<long>(pages / 2), "%ld faults on %zu pages",
             major_faults() - faults, pages);
}

TEST_WITH(memory_that_is_in_use_stays_and_the_stats_say_so, "OAKUM_MEMORY_TARGET=16Mi") {
  const ColdBlock block(48 * kMiB);
  CHECK(mmap(nullptr, 8 * kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
             -1, 0) != MAP_FAILED);
  Random random = Random::seeded();
  const auto use = [&] {
    for (size_t step = 0; step < block.bytes / kPage; ++step) {
      opaque(*block.page(random.below(block.bytes / kPage)));
    }
  };
  abi::Totals now{};
  CHECK(eventually([&] { return use(), (now = totals()).in_use_bytes >= 40 * kMiB; }));
  CHECK(now.over_target_bytes >= 32 * kMiB);
  CHECK(now.unmovable_bytes >= 8 * kMiB && now.unmovable_bytes <= 20 * kMiB);
  // A process that thrashed would fault on each page, again and again.
  const long faults = major_faults();
  for (const uint64_t end = now_ms() + 8000; now_ms() < end; sleep_ms(20)) use();
  CHECK_THAT(major_faults() - faults < 8000, "%ld faults", major_faults() - faults);
}

TEST_WITH(nothing_is_adopted_under_the_target, "OAKUM_MEMORY_TARGET=80Mi") {
  const ColdBlock block(32 * kMiB);
  const ColdBlock more(8 * kMiB);
  sleep_ms(3000);
  CHECK(next_totals().shortage == abi::Shortage::kShort && totals().pauses_total == 0);
}

TEST_WITH(nothing_is_adopted_with_pauses_turned_off, ADOPT_AT_ONCE " OAKUM_COMPACT=false") {
  const ColdBlock block(32 * kMiB);
  const abi::Totals missed = AWAIT(now.uptime_ms > 2000 && now.unmovable_bytes >= block.bytes);
  CHECK(missed.adoption_state == abi::AdoptionState::kOff && missed.pauses_total == 0);
}

TEST_WITH(the_spill_cap_holds, ADOPT_AT_ONCE " OAKUM_SPILL_LIMIT=12Mi") {
  const ColdBlock block(32 * kMiB);
  const abi::Totals full = AWAIT(now.adoption_state == abi::AdoptionState::kNoDiskSpace);
  CHECK(full.spill_file_bytes <= 12 * kMiB && full.adopted_bytes >= 4 * kMiB);
  block.check();
}
