// The program cannot tell that it has a marker, whatever becomes of that.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "scan/spilled.h"
#include "scan/spoiling.h"
#include "support/process.h"
#include "support/racers.h"
#include "support/unseen.h"

using namespace test;

namespace {

// Nothing is reported, the watched heap is as it was, and the next scan works.
template <typename Spoil>
void check_spoilt_scan(Spoil spoil) {
  Leak leak(4 * kKiB);
  leak.grow_until_spilled();
  slow_markers_down();
  abi::Totals before{};
  const abi::Totals answer = scan_while([&](pid_t marker) {
    before = totals();
    return spoil(marker);
  });
  CHECK_THAT(answer.scan_state == abi::ScanState::kMarkerFailed, "state %u",
             static_cast<unsigned>(answer.scan_state));
  CHECK(answer.scans_total == before.scans_total &&
        answer.proved_uptime_ms == before.proved_uptime_ms);
  CHECK(answer.scans_skipped_total == before.scans_skipped_total + 1);
  CHECK(find_marker() == 0 && leak.is_intact());
  CHECK(scan().reachable_bytes > leak.size() * 4 * kKiB);
}

}  // namespace

TEST_WITH(a_marker_that_is_killed_harms_nothing, SCAN_SPILLED) {
  check_spoilt_scan([](pid_t marker) { return signal_in_time(marker, SIGKILL); });
}

TEST_WITH(a_marker_that_crashes_harms_nothing, SCAN_SPILLED) {
  check_spoilt_scan([](pid_t marker) { return signal_in_time(marker, SIGSEGV); });
}

TEST_WITH(a_marker_that_is_stopped_is_ended, SCAN_SPILLED) {
  check_spoilt_scan([](pid_t marker) { return signal_in_time(marker, SIGSTOP); });
}

TEST_WITH(a_marker_that_stalls_is_ended, SCAN_SPILLED) {
  if (geteuid() != 0) skip("only root can hold a marker with ptrace");
  check_spoilt_scan([](pid_t marker) {
    return succeeds(start_child([=] {
      int status = 0;
      if (ptrace(PTRACE_SEIZE, marker, 0, 0) != 0 || ptrace(PTRACE_INTERRUPT, marker, 0, 0) != 0)
        _exit(1);
      while (waitpid(marker, &status, __WALL) == marker && WIFSTOPPED(status)) {
      }
      _exit(WIFSIGNALED(status) ? 0 : 1);
    }));
  });
}

TEST_WITH(a_verdict_with_one_wrong_bit_is_thrown_away, SCAN_SPILLED) {
  check_spoilt_scan([](pid_t marker) {
    return tamper(marker, [](int verdict, off_t bytes) {
      uint8_t last = 0;
      CHECK(pread(verdict, &last, 1, bytes - 1) == 1);
      last ^= 1;
      CHECK(pwrite(verdict, &last, 1, bytes - 1) == 1);
    });
  });
}

TEST_WITH(a_verdict_that_is_cut_short_is_thrown_away, SCAN_SPILLED) {
  check_spoilt_scan([](pid_t marker) {
    return tamper(marker,
                  [](int verdict, off_t bytes) { CHECK(ftruncate(verdict, bytes - 8) == 0); });
  });
}

TEST(the_program_sees_no_child_signal_or_descriptor) {
  static volatile sig_atomic_t signals;
  signal(SIGCHLD, [](int) { signals = 1; });
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  grow_heap();
  slow_markers_down();
  int ends[2];
  CHECK(pipe2(ends, O_NONBLOCK) == 0);
  const size_t descriptors = count_matches("/proc/self/fd/*");
  scan_while([&](pid_t marker) {
    CHECK(waitpid(-1, nullptr, WNOHANG) == -1 && errno == ECHILD);
    CHECK(count_matches("/proc/self/fd/*") == descriptors);
    // The marker has no copy of the pipe's other end.
    char byte = 0;
    CHECK(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0);
    CHECK(close(ends[0]) == 0 && pipe2(ends, O_NONBLOCK) == 0);
    return !has_ended(marker);
  });
  CHECK(signals == 0 && count_matches("/proc/self/fd/*") == descriptors);
  // Past the library, which would end a marker before such a wait.
  CHECK(eventually(
      [] { return unseen_call(SYS_wait4, -1, 0, WNOHANG | __WALL) == -1 && errno == ECHILD; }));
}

TEST(the_marker_is_the_first_to_be_killed_and_ends_quietly_with_the_program) {
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  CHECK(succeeds(start_child([] {
    grow_heap();
    for (int times = 0; times < 8; ++times) slow_markers_down();
    scan_while([](pid_t marker) {
      char path[64];
      snprintf(path, sizeof path, "/proc/%d/oom_score_adj", marker);
      if (eventually([&] { return field_of(path, "") == 1000; })) _exit(0);
      return false;
    });
  })));
  int status = -1;
  CHECK(wait(&status) > 0 && status == 0);
}

TEST_WITH(blocked_calls_signals_and_forks_race_scans_unharmed, SCAN_SPILLED) {
  Leak leak(256);
  leak.grow_until_watched();
  Racers racers;
  racers.start();
  for (uint8_t round = 1; round <= 2; ++round) {
    leak.grow(kMiB);
    leak.rewrite(round);
    try_scan();
    CHECK(leak.is_intact());
  }
  racers.stop();
  CHECK(totals().scans_total != 0);
}

SCENARIO(has_no_children) {
  CHECK(waitpid(-1, nullptr, __WALL | WNOHANG) == -1 && errno == ECHILD);
}

TEST_WITH(an_exec_during_a_scan_leaves_no_marker_behind, SCAN_SPILLED) {
  grow_heap();
  slow_markers_down();
  scan_while([](pid_t) {
    char* const no_variables[] = {nullptr};
    execle("/proc/self/exe", "failures", "has_no_children", nullptr, no_variables);
    CHECK_THAT(false, "%s", strerror(errno));
    return false;
  });
}
