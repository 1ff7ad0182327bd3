// When compaction holds back, and what it still does then.
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "compaction/sparse_heap.h"
#include "support/unseen.h"

using namespace test;
using State = abi::CompactionState;

namespace {

// Several times as long as it would have taken to begin.
void check_nothing_happens(State state) {
  SparseHeap heap(1024);
  heap.thin_out();
  next_totals();
  const abi::Totals now = next_totals();
  CHECK(now.compaction_state == state && now.compaction_saved_bytes == 0);
  CHECK(now.pauses_total + now.pauses_abandoned_total == 0);
}

void check_only_free_pages_go(State state) {
  SparseHeap heap(1024);
  const uint64_t full = memory_bytes();
  heap.thin_out();
  AWAIT(now.compaction_state == state && now.compaction_saved_bytes >= SparseHeap::kUsualBytes / 2);
  CHECK(next_totals().merged_pages_total == 0);
  CHECK(memory_bytes() <= full - SparseHeap::kUsualBytes / 8 * 3);
  heap.check_all();
  heap.fill();
  heap.check_all();
}

// Leaves the process about this many mappings short of compaction's budget.
size_t use_up_mappings(size_t left) {
  const size_t budget = field_of("/proc/sys/vm/max_map_count", "") / 8 * 3;
  const size_t page = getpagesize();
  const size_t pages = budget - mapping_count() - left;
  auto* start = static_cast<uint8_t*>(
      mmap(nullptr, pages * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  for (size_t index = 1; index < pages; index += 2) {
    CHECK(mprotect(start + index * page, page, PROT_READ) == 0);
  }
  return budget;
}

}  // namespace

TEST_WITH(a_setting_turns_compaction_off, COMPACT_AT_ONCE " OAKUM_COMPACT=False") {
  check_nothing_happens(State::kOff);
}

TEST_WITH(observe_mode_never_compacts, COMPACT_AT_ONCE " OAKUM_MODE=observe") {
  check_nothing_happens(State::kOff);
}

TEST_WITH(the_kill_switch_stops_compaction, COMPACT_AT_ONCE) {
  const abi::Control control{abi::kControlMagic, abi::kVersion, abi::Mode::kObserve};
  const int file = open(StatsPath(abi::kControlFileName).text, O_WRONLY | O_CREAT, 0644);
  CHECK(write(file, &control, sizeof control) == sizeof control);
  check_nothing_happens(State::kOff);
}

TEST_WITH(a_heap_that_was_sparse_only_briefly_is_left_alone, "OAKUM_SPILL_LIMIT=0") {
  check_nothing_happens(State::kReady);
}

TEST_WITH(a_heap_with_little_to_gain_is_left_alone, COMPACT_AT_ONCE) {
  SparseHeap heap(64, 6 * kMiB);
  heap.thin_out();
  next_totals();
  const abi::Totals now = next_totals();
  CHECK(now.compaction_saved_bytes == 0 && now.pauses_total == 0);
}

SCENARIO(nothing) {}

TEST(a_misspelt_setting_is_named_in_a_warning) {
  CHECK(strstr(run_scenario("nothing", "OAKUM_COMPACT", "flase").errors,
               "OAKUM_COMPACT=\"flase\" is neither true nor false; using false") != nullptr);
  CHECK(run_scenario("nothing", "OAKUM_COMPACT", " \"TRUE\"\r").errors[0] == '\0');
}

TEST_WITH(free_pages_still_go_where_ptrace_is_forbidden, COMPACT_AT_ONCE) {
  sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{sizeof filter / sizeof *filter, filter};
  // Unseen by the library, like a filter that the container runtime installs.
  CHECK(unseen_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) == 0);
  CHECK(unseen_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  CHECK(succeeds(start_child([] { check_only_free_pages_go(State::kPauseForbidden); })));
}

TEST_WITH(nothing_merges_after_a_file_is_opened_for_direct_io, COMPACT_AT_ONCE) {
  close(open("/proc/self/exe", O_RDONLY | O_DIRECT));
  check_only_free_pages_go(State::kMemoryPinned);
}

TEST_WITH(nothing_merges_beside_a_ring_that_was_set_up_without_libc, COMPACT_AT_ONCE) {
  unsigned long context = 0;
  if (unseen_call(SYS_io_setup, 1, &context) != 0) skip("this kernel has no io_setup");
  check_only_free_pages_go(State::kMemoryPinned);
}

TEST_WITH(nothing_merges_while_a_page_is_locked, COMPACT_AT_ONCE) {
  static char secret[16];
  CHECK(mlock(secret, sizeof secret) == 0);
  check_only_free_pages_go(State::kMemoryPinned);
}

TEST_WITH(a_page_that_the_program_made_executable_stays_so, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  char* object = static_cast<char*>(heap.take(heap.size() / 2));
  char* page = object - address_of(object) % getpagesize();
  CHECK(mprotect(page, getpagesize(), PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  heap.thin_out();
  await_merge(heap);
  CHECK(mapping_has_flag(object, " ex"));
}

TEST_WITH(merging_keeps_to_its_budget_of_mappings, COMPACT_AT_ONCE) {
  skip_without_pauses();
  SparseHeap heap(1024);
  next_totals();
  const size_t budget = use_up_mappings(64);
  heap.thin_out();
  const abi::Totals spent = AWAIT(now.compaction_state == State::kOutOfMappings);
  CHECK(spent.merged_pages_total != 0 && mapping_count() <= budget + 8);
  AWAIT(now.compaction_saved_bytes >= SparseHeap::kUsualBytes / 2);
  heap.check_all();
}

TEST_WITH(pages_that_a_child_shares_merge_only_once_it_has_gone, COMPACT_AT_ONCE) {
  SparseHeap heap(512);
  const Gate may_exit;
  heap.thin_out();
  const pid_t child = start_child([&] { may_exit.await(); });
  const uint64_t merged = next_totals().merged_pages_total;
  for (int second = 0; second < 3; ++second) CHECK(next_totals().merged_pages_total == merged);
  may_exit.open();
  CHECK(succeeds(child));
  await_merge(heap);
  heap.check_all();
}

TEST_WITH(a_program_that_nearly_always_has_a_child_merges_between_them, COMPACT_AT_ONCE) {
  skip_without_pauses();
  SparseHeap heap(512);
  heap.thin_out();
  await_totals("a merge between two children", [&](const abi::Totals& now) {
    CHECK(succeeds(start_child([] { sleep_ms(1700); })));
    sleep_ms(150);
    return now.compacted_bytes >= heap.live_bytes() / 2;
  });
  heap.check_all();
}
