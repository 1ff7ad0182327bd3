// A marker that fails releases nothing, and the next one does its work.
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "quarantine/dangling.h"
#include "scan/spilled.h"
#include "scan/spoiling.h"

using namespace test;

namespace {

// Too little to ask for a mark of its own.
constexpr size_t kUnheldBytes = 256 * kKiB;
// A mark is overdue 10 s after the last, and that one would be right to release.
constexpr uint64_t kQuietMs = 8000;

uint8_t* places[Victims::kCount];

// Returns once the marker has been spoilt and has gone, or with false if it was not caught.
template <typename Spoil>
bool spoil_one_mark(Spoil spoil, uint64_t& last_seen_at) {
  const pthread_t asker = start_thread([](void*) -> void* {
    malloc_trim(0);
    return nullptr;
  });
  pid_t marker = 0;
  bool has_asked = false;
  while ((marker = find_marker()) == 0 && !(has_asked = pthread_tryjoin_np(asker, nullptr) == 0)) {
    sleep_ms(1);
  }
  last_seen_at = now_ms();
  const bool was_spoilt = marker != 0 && spoil(marker);
  if (!has_asked) pthread_join(asker, nullptr);
  CHECK(eventually([] { return find_marker() == 0; }));
  return was_spoilt;
}

// `least_ms` is how long the spoilt marker is sure to last.
template <typename Spoil>
void check_releases_nothing(Spoil spoil, uint64_t least_ms = 0) {
  start_idle_thread();
  force_snapshots();
  dangle_from(places, 600);
  churn(2 * kMiB);
  slow_markers_down();
  for (int attempt = 0;; ++attempt) {
    CHECK_THAT(attempt < 20, "no marker was caught");
    CHECK(eventually([] {
      malloc_trim(0);
      return next_totals().quarantined_bytes < kUnheldBytes / 2 && find_marker() == 0;
    }));
    churn(kUnheldBytes, 1024);
    uint64_t seen_at = 0;
    if (!spoil_one_mark(spoil, seen_at)) continue;
    next_totals();  // which may have been taken before the verdict was read
    const uint64_t bytes = next_totals().quarantined_bytes;
    if (bytes >= kUnheldBytes) break;
    CHECK_THAT(now_ms() > seen_at + least_ms + kQuietMs, "only %lu bytes are left", bytes);
  }
  check_always_protected();
  CHECK(eventually([] {
    malloc_trim(0);
    return totals().quarantined_bytes < kUnheldBytes / 2;
  }));
  const abi::Totals seen = totals();
  CHECK(seen.dangling_bytes >= Victims::kCount * 600);
}

}  // namespace

QUARANTINE_TEST(a_marker_that_is_killed_releases_nothing) {
  check_releases_nothing([](pid_t marker) { return signal_in_time(marker, SIGKILL); });
}

QUARANTINE_TEST(a_marker_that_stalls_releases_nothing) {
  if (geteuid() != 0) skip("only root can hold a marker with ptrace");
  const auto stall = [](pid_t marker) {
    return succeeds(start_child([=] {
      int status = 0;
      if (ptrace(PTRACE_SEIZE, marker, 0, 0) != 0 || ptrace(PTRACE_INTERRUPT, marker, 0, 0) != 0) {
        _exit(1);
      }
      while (waitpid(marker, &status, __WALL) == marker && WIFSTOPPED(status)) {
      }
      _exit(WIFSIGNALED(status) ? 0 : 1);
    }));
  };
  check_releases_nothing(stall, 9000);
}

QUARANTINE_TEST(a_verdict_with_one_wrong_bit_releases_nothing) {
  check_releases_nothing([](pid_t marker) {
    return tamper(marker, [](int verdict, off_t bytes) {
      uint8_t last = 0;
      CHECK(pread(verdict, &last, 1, bytes - 1) == 1);
      last ^= 1;
      CHECK(pwrite(verdict, &last, 1, bytes - 1) == 1);
    });
  });
}

QUARANTINE_TEST(a_verdict_that_is_cut_short_releases_nothing) {
  check_releases_nothing([](pid_t marker) {
    return tamper(marker,
                  [](int verdict, off_t bytes) { CHECK(ftruncate(verdict, bytes - 8) == 0); });
  });
}
