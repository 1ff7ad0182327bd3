// When a scan is made unasked, and when none is made at all.
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "compaction/sparse_heap.h"
#include "scan/saved.h"
#include "scan/spilled.h"
#include "scan/spoiling.h"
#include "support/process.h"
#include "support/unseen.h"

#define UNASKED "OAKUM_STALE_AFTER=100ms"
#include "support/unseen.h"

using namespace test;
using abi::ScanState;

namespace {

void check_refused(ScanState reason) {
  grow_heap();
  const abi::Totals answer = try_scan();
  CHECK_THAT(answer.scan_state == reason, "state %u", static_cast<unsigned>(answer.scan_state));
  CHECK(answer.scans_total == 0 && answer.proved_uptime_ms == 0);
}

void leak_much() {
  static Leak leak(4 * kKiB);
  leak.grow_until_watched();
  leak.grow(33 * kMiB);
}

void check_only_scanned_on_request(ScanState reason) {
  leak_much();
  abi::Totals now{};
  CHECK(eventually([&] {
    now = totals();
    return now.scans_total + now.scans_skipped_total != 0;
  }));
  CHECK_THAT(now.scan_state == reason, "state %u", static_cast<unsigned>(now.scan_state));
  scan();
}

template <size_t Count>
void install(sock_filter (&rules)[Count]) {
  const sock_fprog program{Count, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

void become(const char* scenario) {
  CHECK(execl("/proc/self/exe", "restraint", scenario, nullptr) == 0);
}

constexpr sock_filter kLoadNumber = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
constexpr sock_filter kKill = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
constexpr sock_filter kAllow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

// Unseen by the library, and only once its threads run: it would start none under this.
void make_forks_kill() {
  grow_heap();
  sock_filter rules[] = {kLoadNumber,
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                         BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
                         kKill,
                         kAllow};
  const sock_fprog program{sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(unseen_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) ==
        0);
}

char* map_pages(size_t count) {
  void* start =
      mmap(nullptr, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(start != MAP_FAILED);
  return static_cast<char*>(start);
}

}  // namespace

TEST_WITH(there_is_no_scan_in_observe_mode, "OAKUM_MODE=observe") {
  check_refused(ScanState::kOff);
}

TEST_WITH(there_is_no_scan_with_pauses_turned_off, "OAKUM_COMPACT=false") {
  check_refused(ScanState::kOff);
}

TEST(there_is_no_scan_under_the_kill_switch) {
  const abi::Control control{abi::kControlMagic, abi::kVersion, abi::Mode::kObserve};
  replace_control_file(&control, sizeof control);
  check_refused(ScanState::kOff);
}

TEST(there_is_no_scan_once_the_program_uses_direct_io) {
  close(open("/proc/self/exe", O_RDONLY | O_DIRECT));
  check_refused(ScanState::kMemoryPinned);
}

// As liburing does it.
TEST(there_is_no_scan_beside_a_ring_that_was_set_up_without_libc) {
  io_uring_params parameters{};
  const long ring = unseen_call(SYS_io_uring_setup, 1, &parameters);
  unsigned long context = 0;
  if (ring >= 0) {
    CHECK(mmap(nullptr, sizeof(io_uring_sqe), PROT_READ, MAP_SHARED, static_cast<int>(ring),
               IORING_OFF_SQES) != MAP_FAILED);
  } else if (unseen_call(SYS_io_setup, 1, &context) != 0) {
    skip("this kernel has neither io_uring nor io_setup");
  }
  check_refused(ScanState::kMemoryPinned);
}

TEST_WITH(the_watched_heap_is_not_lent_under_a_limit_on_address_space, SCAN_SPILLED) {
  Leak leak(4 * kKiB);
  leak.grow_until_watched();
  const rlimit limit{uint64_t{1} << 46, uint64_t{1} << 46};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  CHECK(try_scan().scan_state == ScanState::kNoSnapshot);
}

TEST_WITH(a_target_does_not_hold_back_a_requested_scan, "OAKUM_MEMORY_TARGET=8Mi") {
  constexpr size_t kBytes = 60 * kMiB;
  void* data = memset(opaque(aligned_alloc(4096, kBytes)), 1, kBytes);
  grow_heap();
  CHECK(scan().reachable_bytes >= kBytes && opaque(data) != nullptr);
}

TEST_WITH(an_unasked_scan_is_given_up_when_the_program_takes_its_room,
          UNASKED " OAKUM_MEMORY_TARGET=256Mi") {
  constexpr size_t kBytes = 256 * kMiB;
  void* room = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  slow_markers_down();
  leak_much();
  CHECK(eventually([] { return find_marker() != 0; }));
  memset(room, 1, kBytes);
  CHECK(AWAIT(now.scans_total + now.scans_skipped_total != 0).scan_state == ScanState::kNoHeadroom);
}

TEST_WITH(a_snapshot_that_would_pass_the_spill_limit_is_not_kept, "OAKUM_SPILL_LIMIT=1Ki") {
  grow_heap();
  const abi::Totals answer = try_scan(abi::kScanAndSave);
  CHECK(answer.scan_state == ScanState::kCannotSave && answer.reachable_bytes >= 16 * kMiB);
  CHECK(Saved::open_file() < 0);
}

TEST_WITH(much_stale_memory_is_scanned_once_unasked, UNASKED) {
  leak_much();
  CHECK(eventually([] { return totals().scans_total != 0; }));
  const abi::Totals later = next_totals();
  CHECK(later.scans_total == 1 && later.reachable_stale_bytes >= 32 * kMiB);
}

TEST_WITH(an_unasked_scan_needs_room_for_a_copy_of_everything,
          UNASKED " OAKUM_MEMORY_TARGET=64Mi") {
  memset(map_pages(8192), 1, 32 * kMiB);  // outside the heap, or adoption could make room
  check_only_scanned_on_request(ScanState::kNoHeadroom);
}

TEST_WITH(locked_memory_is_not_copied_unasked, UNASKED) {
  static char secret[16];
  CHECK(mlock(secret, sizeof secret) == 0);
  check_only_scanned_on_request(ScanState::kMemoryPinned);
}

TEST_WITH(memory_that_is_kept_from_forks_is_not_copied_unasked, UNASKED) {
  CHECK(madvise(map_pages(1), 4096, MADV_DONTFORK) == 0);
  check_only_scanned_on_request(ScanState::kRootsHidden);
}

TEST_WITH(a_process_with_very_many_mappings_is_not_paused_unasked, UNASKED) {
  constexpr size_t kPages = 9000;
  char* start = map_pages(kPages);
  for (size_t page = 0; page < kPages; page += 2) {
    CHECK(mprotect(start + page * 4096, 4096, PROT_NONE) == 0);
  }
  check_only_scanned_on_request(ScanState::kPauseSlow);
}

// It sleeps for nothing else, and waiting for the disk shows as another state.
TEST_WITH(an_unasked_marker_rests_and_a_request_is_still_served, UNASKED) {
  CHECK(mmap(nullptr, 256 * kMiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE,
             -1, 0) != MAP_FAILED);
  leak_much();
  CHECK(eventually([] {
    CHECK(totals().scans_total == 0);
    const pid_t marker = find_marker();
    return marker != 0 && state_of(marker) == 'S';
  }));
  CHECK(scan().scans_total == 2);
}

TEST_WITH(a_sandbox_that_kills_at_any_new_process_survives_merges_and_requests, COMPACT_AT_ONCE) {
  make_forks_kill();
  SparseHeap heap(64);
  heap.thin_out();
  CHECK(eventually(
      [] { return totals().compaction_state == abi::CompactionState::kPauseForbidden; }));
  check_refused(ScanState::kPauseForbidden);
}

TEST_WITH(a_sandbox_that_kills_at_any_new_process_gets_no_scan_unasked, UNASKED) {
  make_forks_kill();
  leak_much();
  CHECK(eventually([] { return totals().scan_state == ScanState::kPauseForbidden; }));
}

SCENARIO(scan_once) {
  grow_heap();
  scan();
}

TEST(a_filter_that_kills_at_a_change_of_priority_only_delays_the_scan) {
  sock_filter rules[] = {kLoadNumber, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setpriority, 0, 1),
                         kKill, kAllow};
  install(rules);
  CHECK(succeeds(start_child([] { become("scan_once"); })));
}
