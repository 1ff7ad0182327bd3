// Under a cgroup's limit of 128 MiB, where a mistake ends in an OOM kill. e2e/guest/limits runs
// each of these in a guest, and never anywhere else.
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include <atomic>

#include "adoption/cold_block.h"
#include "scan/spilled.h"
#include "support/leak.h"

// These two are for the guest's script.
#define WITH_SWAP "SWAP_LIMIT=96M"
#define IS_KILLED "KILLS=1"

using namespace test;

namespace {

constexpr size_t kLeaked = 320 * kMiB;

void leak_and_read_back(size_t object_bytes, Leak::Allocate allocate, uint64_t rest_ms = 50) {
  Leak halves[] = {Leak(object_bytes, allocate), Leak(object_bytes, allocate)};
  for (size_t leaked = 0; leaked < kLeaked; leaked += kMiB, sleep_ms(rest_ms)) {
    halves[2 * leaked / kLeaked].grow(kMiB);
  }
  CHECK(halves[0].is_intact() && halves[1].is_intact());
}

void* page_aligned(size_t bytes) { return aligned_alloc(kPage, bytes); }

// As fast as an emulated processor can write it out again.
void fill_slowly(uint64_t* words, size_t first, size_t end) {
  for (size_t next = 0; first < end; first = next, sleep_ms(100)) {
    next = first + kMiB / 8 < end ? first + kMiB / 8 : end;
    fill(words, first, next);
  }
}

uint8_t* map_outside_the_heap(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  CHECK(start != MAP_FAILED);
  return static_cast<uint8_t*>(start);
}

constexpr uint8_t kReturn42[] = {0xb8, 42, 0, 0, 0, 0xc3};

void check_code_runs(void* code, int protection) {
  CHECK(mprotect(static_cast<char*>(code) - address_of(code) % kPage, kPage, protection) == 0);
  CHECK(reinterpret_cast<int (*)()>(code)() == 42);
}

}  // namespace

TEST(page_aligned_objects_survive) { leak_and_read_back(kPage, page_aligned); }

TEST(so_do_those_that_leak_as_fast_as_they_can) { leak_and_read_back(kPage, page_aligned, 0); }

TEST_WITH(without_adoption_they_do_not, IS_KILLED " OAKUM_COMPACT=false") {
  leak_and_read_back(kPage, page_aligned, 0);
}

TEST(objects_survive_after_direct_io) {
  close(open("/proc/self/exe", O_RDONLY | O_DIRECT));
  leak_and_read_back(1000, malloc);
}

TEST(one_large_block_survives) {
  auto* words = static_cast<uint64_t*>(malloc(kLeaked));
  fill_slowly(words, 0, kLeaked / 8);
  check(words, 0, kLeaked / 8);
}

TEST(a_vector_that_doubles_survives) {
  uint64_t* words = nullptr;
  for (size_t count = 0, next = kMiB / 8; next <= 256 * kMiB / 8; count = next, next *= 2) {
    auto* larger = static_cast<uint64_t*>(malloc(next * 8));
    if (count != 0) memcpy(larger, words, count * 8);
    free(words);
    fill_slowly(words = larger, count, next);
  }
  check(words, 0, 256 * kMiB / 8);
}

TEST_WITH(swap_is_filled_before_anything_is_spilled, WITH_SWAP) {
  Leak leak(1000);
  while (field_of("/proc/self/status", "VmSwap:") * kKiB < 24 * kMiB) {
    leak.grow(kMiB);
    sleep_ms(50);
  }
  const abi::Totals swapping = next_totals();
  CHECK_THAT(
      swapping.adoption_state == abi::AdoptionState::kSwapping && swapping.spilled_bytes != 0,
      "adoption's state is %u, with %lu bytes spilled and %lu KiB in swap",
      static_cast<unsigned>(swapping.adoption_state), swapping.spilled_bytes,
      field_of("/proc/self/status", "VmSwap:"));
  CHECK(swapping.spill_file_bytes == 0 && swapping.pauses_total == 0);
  Leak later(1000);
  for (size_t leaked = 0; leaked < 240 * kMiB; leaked += kMiB, sleep_ms(50)) later.grow(kMiB);
  CHECK(next_totals().spill_file_bytes >= 100 * kMiB && leak.is_intact() && later.is_intact());
}

TEST(room_is_made_for_a_requested_scan) {
  Leak leak(kPage, page_aligned);
  for (size_t leaked = 0; leaked < 160 * kMiB; leaked += kMiB, sleep_ms(50)) leak.grow(kMiB);
  CHECK(scan().reachable_bytes >= 160 * kMiB);
}

TEST(there_is_no_scan_without_headroom) {
  map_outside_the_heap(96 * kMiB);
  const ColdBlock block(8 * kMiB);
  const abi::Totals answer = try_scan();
  CHECK(answer.scan_state == abi::ScanState::kNoHeadroom && answer.scans_total == 0);
}

TEST(a_scan_is_given_up_when_the_program_writes_more_than_fits) {
  constexpr size_t kBytes = 64 * kMiB;
  uint8_t* data = map_outside_the_heap(kBytes);
  const ColdBlock block(8 * kMiB);
  scan();
  slow_markers_down();
  const uint64_t request = request_scan();
  while (totals().answered_request < request) opaque(memset(data, 2, kBytes));
  CHECK(totals().scan_state == abi::ScanState::kNoHeadroom);
}

// The guest's spill directory is mounted noexec.
TEST_WITH(code_in_adopted_pages_can_be_run, ADOPT_AT_ONCE) {
  const ColdBlock block(8 * kMiB);
  memcpy(block.words, kReturn42, sizeof kReturn42);
  block.await_spill();
  check_code_runs(block.words, PROT_READ | PROT_EXEC);
  check(block.words, 1, block.count());
}

TEST_WITH(so_can_code_in_watched_pages, SPILL_AT_ONCE) {
  Leak leak(1024);
  leak.grow_until_watched();
  check_code_runs(memcpy(leak.newest(), kReturn42, sizeof kReturn42),
                  PROT_READ | PROT_WRITE | PROT_EXEC);
}

TEST_WITH(a_writer_loses_nothing_while_its_pages_become_executable, ADOPT_AT_ONCE) {
  static const ColdBlock block(8 * kMiB);
  static std::atomic<uint64_t> rounds;
  static std::atomic<bool> is_over;
  block.await_spill();
  const auto write_and_check = [](void*) -> void* {
    for (; !is_over; ++rounds) {
      check(block.words, 0, kPage, rounds);
      fill(block.words, 0, kPage, rounds + 1);
    }
    return nullptr;
  };
  pthread_t writer;
  CHECK(pthread_create(&writer, nullptr, write_and_check, nullptr) == 0);
  CHECK(eventually([] { return rounds > 0; }));
  CHECK(mprotect(block.words, block.bytes, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  is_over = true;
  pthread_join(writer, nullptr);
  check(block.words, 0, kPage, rounds);
  check(block.words, kPage, block.count());
}

// A child of vfork cannot ask the keeper, any more than a handler that has interrupted malloc.
TEST_WITH(pages_that_cannot_be_made_private_are_not_replaced, SPILL_AT_ONCE) {
  Leak leak(4 * kPage);
  leak.grow_until_watched();
  uint8_t* const page = leak.newest() + kPage - address_of(leak.newest()) % kPage;
  const pid_t child = vfork();  // NOLINT
  if (child == 0) {
    mprotect(page, kPage, PROT_READ | PROT_EXEC);  // NOLINT
    _exit(0);
  }
  CHECK(succeeds(child) && backing_of(page) != Backing::kOther);
}

TEST_WITH(code_runs_on_while_a_merged_neighbour_becomes_executable, COMPACT_AT_ONCE) {
  constexpr int kAll = PROT_READ | PROT_WRITE | PROT_EXEC;
  static std::atomic<void*> code;
  static std::atomic<void*> last_run;
  SparseHeap heap(256);
  heap.thin_out();
  await_merge(heap);
  start_thread([](void*) -> void* {
    for (;;) {
      void* const now = code;
      if (now != nullptr && reinterpret_cast<int (*)()>(now)() == 42) last_run = now;
    }
  });
  for (size_t index = heap.size() / 2, round = 0; round < 32; index += 40, ++round) {
    while (address_of(heap[index]) % (64 * kKiB) >= kPage) ++index;
    auto* next = static_cast<char*>(memcpy(heap.take(index), kReturn42, sizeof kReturn42));
    check_code_runs(next, kAll);
    code = next;
    CHECK(eventually([=] { return last_run == next; }));
    CHECK(mprotect(next - address_of(next) % kPage, 16 * kPage, kAll) == 0);
  }
  heap.check_all();
}

TEST_WITH(code_causes_no_pause_where_pauses_are_off, SPILL_AT_ONCE " OAKUM_COMPACT=false") {
  Leak leak(4 * kPage);
  leak.grow_until_watched();
  mprotect(leak.newest() + kPage - address_of(leak.newest()) % kPage, kPage,
           PROT_READ | PROT_WRITE | PROT_EXEC);
  next_totals();
  CHECK(next_totals().pauses_total == 0);
}
