// A marker that fails releases nothing, and the next one does its work.
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "quarantine/victims.h"
#include "scan/spoiling.h"

using namespace test;

namespace {

// A mark is overdue 10 s after the last, and that one would be right to release.
constexpr uint64_t kQuietMs = 9000;
// A marker has to ask about each page of this.
constexpr size_t kBallastBytes = size_t{64} << 30;

uint8_t* places[Victims::kCount];

// Nothing here frees much, so there is no mark but those that are asked for.
void await_end_of_scan() {
  CHECK(eventually([] {
    const int verdict = open_keepers_file("oakum-verdict", O_RDONLY);
    close(verdict);
    return verdict < 0;
  }));
  sleep_ms(200);
}

// False if the marker was not caught.
template <typename Spoil>
bool spoil_one_mark(Spoil spoil, uint64_t& caught_at) {
  const pthread_t asker = start_thread([](void*) -> void* {
    malloc_trim(0);
    return nullptr;
  });
  pid_t marker = 0;
  bool has_returned = false;
  while (!has_returned && (marker = find_marker()) == 0) {
    has_returned = pthread_tryjoin_np(asker, nullptr) == 0;
    sleep_ms(1);
  }
  caught_at = now_ms();
  const bool was_spoilt = marker != 0 && spoil(marker);
  if (!has_returned) pthread_join(asker, nullptr);
  await_end_of_scan();
  return was_spoilt;
}

// The victims have no pointer, so any mark that counted would release them. `least_ms` is how long
// the spoilt marker is sure to last.
template <typename Spoil>
void check_releases_nothing(Spoil spoil, uint64_t least_ms = 0) {
  start_idle_thread();
  force_snapshots();
  grow_heap();
  void* ballast = mmap(nullptr, kBallastBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(ballast != MAP_FAILED);
  *static_cast<char*>(ballast) = 1;
  for (int attempt = 0;; ++attempt) {
    CHECK_THAT(attempt < 100, "no marker was caught");
    Victims victims = dangle_from(places, 600);
    memset(static_cast<void*>(opaque(+places)), 0, sizeof places);
    uint64_t caught_at = 0;
    if (!spoil_one_mark(spoil, caught_at)) {
      sleep_ms(1000);  // malloc_trim gets only so many marks
      continue;
    }
    if (victims.any_is_reusable()) {
      CHECK_THAT(now_ms() > caught_at + least_ms + kQuietMs, "the spoilt mark released memory");
      continue;
    }
    munmap(ballast, kBallastBytes);
    victims.check_get_reused();
    return check_always_protected();
  }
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
