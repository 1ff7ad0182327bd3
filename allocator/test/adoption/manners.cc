// Adopted pages behave as anonymous ones do.
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <malloc.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "adoption/cold_block.h"
#include "support/leak.h"
#include "support/scans.h"
#include "support/unseen.h"

using namespace test;

namespace {

constexpr size_t kPageWords = kPage / 8;

void check_a_child_keeps_its_bytes(pid_t (*make_child)()) {
  const ColdBlock block(8 * kMiB);
  block.await_spill();
  const Gate gate;
  const pid_t child = make_child();
  if (child == 0) {
    gate.await();
    block.check();
    _exit(0);
  }
  block.rewrite(1);
  block.await_spill();
  block.check(1);
  free(block.words);
  AWAIT(now.adopted_bytes < 2 * kMiB && now.spill_file_bytes < 12 * kMiB);
  sleep_ms(2000);
  gate.open();
  CHECK(succeeds(child));
  AWAIT(now.spill_file_bytes < 2 * kMiB);
}

}  // namespace

TEST_WITH(a_child_keeps_what_its_parent_rewrites_and_frees, ADOPT_AT_ONCE) {
  check_a_child_keeps_its_bytes(fork);
}

TEST_WITH(so_does_a_child_that_was_made_behind_our_back, ADOPT_AT_ONCE) {
  check_a_child_keeps_its_bytes([] { return static_cast<pid_t>(unseen_call(SYS_clone, SIGCHLD)); });
}

TEST_WITH(a_child_adopts_frees_and_grows_what_it_inherited, ADOPT_AT_ONCE) {
  const ColdBlock block(24 * kMiB);
  const ColdBlock grown(24 * kMiB);
  const ColdBlock freed(4 * kMiB);
  freed.await_spill();
  block.await_spill();
  grown.await_spill();
  CHECK(succeeds(start_child([&] {
    free(freed.words);
    check(static_cast<uint64_t*>(realloc(grown.words, 2 * grown.bytes)), 0, grown.count());
    block.rewrite(1);
    block.await_spill();
    block.check(1);
    for (int count = 0; count < 16; ++count) CHECK(is_filled_with(calloc(kMiB, 1), kMiB, 0));
  })));
  block.check();
  grown.check();
  freed.check();
}

TEST_WITH(discarded_pages_read_as_zeroes, ADOPT_AT_ONCE) {
  const ColdBlock block(8 * kMiB);
  block.await_spill();
  CHECK(madvise(block.page(3), 40 * kPage, MADV_DONTNEED) == 0);
  CHECK(madvise(block.page(100), kPage, MADV_FREE) == 0);
  CHECK(is_filled_with(block.page(3), 40 * kPage, 0));
  check(block.words, 0, 3 * kPageWords);
  check(block.words, 43 * kPageWords, 100 * kPageWords);
  // They are never adopted again, where the same call would bring old bytes back.
  memset(block.page(3), 7, 40 * kPage);
  sleep_ms(2000);
  CHECK(madvise(block.page(3), 40 * kPage, MADV_DONTNEED) == 0);
  CHECK(is_filled_with(block.page(3), 40 * kPage, 0));
}

TEST_WITH(pages_that_are_wiped_on_fork_are_wiped, ADOPT_AT_ONCE) {
  const ColdBlock block(8 * kMiB);
  CHECK(madvise(block.page(0), kPage, MADV_WIPEONFORK) == 0);
  block.await_spill(128 * kKiB);
  CHECK(madvise(block.page(1), 99 * kPage, MADV_WIPEONFORK) == 0);
  CHECK(succeeds(start_child([&] {
    CHECK(is_filled_with(block.words, 100 * kPage, 0));
    check(block.words, 100 * kPageWords, block.count());
  })));
  block.check();
}

TEST_WITH(protected_and_locked_pages_stay_as_they_are, ADOPT_AT_ONCE) {
  const ColdBlock block(8 * kMiB);
  CHECK(mprotect(block.page(100), kPage, PROT_NONE) == 0 && mlock(block.page(200), kPage) == 0);
  block.await_spill(128 * kKiB);
  CHECK(backing_of(block.page(200)) == Backing::kOther && mapping_has_flag(block.page(200), "lo"));
  CHECK(backing_of(block.page(100)) == Backing::kOther && !mapping_has_flag(block.page(100), "rd"));
}

TEST_WITH(a_lock_follows_a_buffer_that_realloc_moves, ADOPT_AT_ONCE) {
  const ColdBlock locked(2 * kMiB);
  if (mlock(locked.words, locked.bytes) != 0) skip("RLIMIT_MEMLOCK is too low");
  void* moved = realloc(locked.words, 3 * kMiB);
  ColdBlock(8 * kMiB).await_spill();
  CHECK(!mapping_has_flag(moved, "lo") || backing_of(moved) == Backing::kOther);
  free(moved);
}

TEST_WITH(a_buffer_that_realloc_has_to_copy_keeps_its_last_bytes, ADOPT_AT_ONCE) {
  close(open("/proc/self/exe", O_RDONLY | O_DIRECT));  // or the copy would be born in the file
  const ColdBlock block(8 * kMiB);
  block.await_spill();
  CHECK(madvise(block.words, kPage, MADV_DODUMP) == 0);  // so its pages cannot be moved
  constexpr size_t kBytes = 20 * kMiB + kPage;
  auto* words = static_cast<uint64_t*>(realloc(block.words, kBytes));
  CHECK(malloc_usable_size(words) >= kBytes);
  fill(words, block.count(), kBytes / 8);
  words = static_cast<uint64_t*>(realloc(words, 2 * kBytes));
  check(words, 0, kBytes / 8);
  free(words);
}

TEST_WITH(a_buffer_that_grows_in_small_steps_seldom_moves, ADOPT_AT_ONCE) {
  close(open("/proc/self/exe", O_RDONLY | O_DIRECT));  // or it would be born again in the file
  const ColdBlock block(20 * kMiB);
  block.await_spill();
  void* buffer = block.words;
  int moves = 0;
  for (size_t bytes = block.bytes; bytes < block.bytes + kMiB; bytes += 1000) {
    const uintptr_t before = address_of(buffer);
    buffer = realloc(buffer, bytes);
    moves += address_of(buffer) != before ? 1 : 0;
  }
  CHECK_THAT(moves <= 2, "%d moves", moves);
  check(static_cast<uint64_t*>(buffer), 0, block.count());
  free(buffer);
}

TEST_WITH(a_core_dump_would_have_them, ADOPT_AT_ONCE) {
  const ColdBlock block(8 * kMiB);
  const size_t mappings = mapping_count();
  block.await_spill();
  CHECK(!mapping_has_flag(block.words, "dd") && mapping_count() <= mappings + 16);
  CHECK(backing_of(block.words) == Backing::kPrivateSpillFile);
}

TEST_WITH(asynchronous_io_turns_it_off, ADOPT_AT_ONCE) {
  aio_context_t context = 0;
  if (unseen_call(SYS_io_setup, 1, address_of(&context)) != 0) skip("this kernel has no AIO");
  const ColdBlock block(8 * kMiB);
  CHECK(AWAIT(now.adoption_state == abi::AdoptionState::kMemoryPinned).adopted_pages_total == 0);
}

TEST_WITH(so_does_a_drivers_mapping_that_comes_later, ADOPT_AT_ONCE) {
  ColdBlock(8 * kMiB).await_spill();
  // A TCP socket can be mapped as that of AF_XDP is, with no privilege.
  if (mmap(nullptr, kPage, PROT_READ, MAP_SHARED, socket(AF_INET, SOCK_STREAM, 0), 0) ==
      MAP_FAILED) {
    skip("this kernel maps no sockets");
  }
  const ColdBlock block(8 * kMiB);
  AWAIT(now.adoption_state == abi::AdoptionState::kMemoryPinned);
  CHECK(backing_of(block.page(1024)) == Backing::kOther);
}

TEST_WITH(a_later_child_holds_no_disk_that_was_freed_before_it, ADOPT_AT_ONCE) {
  const ColdBlock block(24 * kMiB);
  block.await_spill();
  const Gate first_gate;
  const Gate second_gate;
  const pid_t first = start_child([&] { first_gate.await(); });
  free(block.words);
  AWAIT(now.adopted_bytes < 2 * kMiB);
  next_totals();
  next_totals();
  const pid_t second = start_child([&] { second_gate.await(); });
  first_gate.open();
  AWAIT(now.spill_file_bytes < 2 * kMiB);
  second_gate.open();
  CHECK(succeeds(first) && succeeds(second));
}

TEST_WITH(a_scan_follows_pointers_in_adopted_pages, ADOPT_AT_ONCE) {
  static void** table;
  constexpr size_t kObjects = 4096;
  run_apart([] {
    table = static_cast<void**>(memset(aligned_alloc(kPage, 8 * kMiB), 0, 8 * kMiB));
    for (size_t index = 0; index < kObjects; ++index) {
      table[index * 256] = memset(aligned_alloc(kPage, kPage), 1, kPage);
    }
  });
  CHECK(eventually([] { return resident_bytes_of(static_cast<void*>(table), 8 * kMiB) == 0; }));
  const abi::Totals proof = scan();
  CHECK(proof.reachable_bytes >= 8 * kMiB + kObjects * kPage && proof.unreachable_bytes < kMiB);
  CHECK(eventually([] { return resident_bytes_of(static_cast<void*>(table), 8 * kMiB) < kMiB; }));
}
