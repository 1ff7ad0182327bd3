// When a scan is made unasked, and when none is made at all.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "scan/saved.h"
#include "scan/spilled.h"
#include "support/process.h"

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

template <size_t Count>
void run_under_filter(sock_filter (&rules)[Count], const char* scenario) {
  CHECK(succeeds(start_child([&] {
    const sock_fprog program{Count, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    CHECK(execl("/proc/self/exe", "restraint", scenario, nullptr) == 0);
  })));
}

constexpr sock_filter kLoadNumber = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
constexpr sock_filter kKill = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
constexpr sock_filter kAllow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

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

TEST_WITH(there_is_no_scan_without_headroom, "OAKUM_MEMORY_TARGET=72Mi") {
  memset(opaque(aligned_alloc(4096, 60 * kMiB)), 1, 60 * kMiB);
  check_refused(ScanState::kNoHeadroom);
}

TEST_WITH(a_scan_is_given_up_when_the_program_writes_more_than_fits, "OAKUM_MEMORY_TARGET=100Mi") {
  constexpr size_t kBytes = 60 * kMiB;
  void* data = memset(opaque(aligned_alloc(4096, kBytes)), 1, kBytes);
  scan();
  for (int times = 0; times < 8; ++times) slow_markers_down();
  const abi::Totals answer =
      scan_while([&](pid_t) { return opaque(memset(data, 2, kBytes)) != nullptr; });
  CHECK_THAT(answer.scan_state == ScanState::kNoHeadroom, "state %u",
             static_cast<unsigned>(answer.scan_state));
}

TEST_WITH(a_snapshot_that_would_pass_the_spill_limit_is_not_kept, "OAKUM_SPILL_LIMIT=1Ki") {
  grow_heap();
  const abi::Totals answer = try_scan(abi::kScanAndSave);
  CHECK(answer.scan_state == ScanState::kCannotSave && answer.reachable_bytes >= 16 * kMiB);
  CHECK(Saved::open_file() < 0);
}

TEST_WITH(much_stale_memory_is_scanned_once_unasked, "OAKUM_STALE_AFTER=100ms") {
  leak_much();
  CHECK(eventually([] { return totals().scans_total != 0; }));
  const abi::Totals later = next_totals();
  CHECK(later.scans_total == 1 && later.reachable_stale_bytes >= 32 * kMiB);
}

SCENARIO(leak_until_a_scan_is_refused) {
  leak_much();
  CHECK(eventually([] { return totals().scan_state == ScanState::kPauseForbidden; }));
}

TEST_WITH(a_sandbox_that_kills_at_any_new_process_gets_no_scan_unasked, "OAKUM_STALE_AFTER=100ms") {
  sock_filter rules[] = {kLoadNumber,
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                         BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
                         kKill,
                         kAllow};
  run_under_filter(rules, "leak_until_a_scan_is_refused");
}

SCENARIO(scan_once) {
  grow_heap();
  scan();
}

TEST(a_filter_that_kills_at_a_change_of_priority_only_delays_the_scan) {
  sock_filter rules[] = {kLoadNumber, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setpriority, 0, 1),
                         kKill, kAllow};
  run_under_filter(rules, "scan_once");
}
