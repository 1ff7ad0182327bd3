// A disk that stalls while the library is writing zeroes ahead of the program.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <atomic>

#include "hazards/hazard.h"
#include "support/stats.h"
#include "support/unseen.h"

using namespace test;

namespace {

std::atomic<int> stalls_left;

// Each pwrite of 64 KiB asks a thread of ours for leave. The library would make no such call if it
// knew, so the filter comes unseen, once its threads run.
void control_the_disk() {
  grow_heap();
  next_totals();
  static const Gate has_listener;
  static std::atomic<int> listener;
  start_thread([](void*) -> void* {
    has_listener.await();
    for (;;) {
      seccomp_notif request{};
      if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) continue;
      if (stalls_left > 0) {
        sleep_ms(500);
        --stalls_left;
      }
      seccomp_notif_resp leave{request.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
      ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &leave);
    }
  });
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwrite64, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 64 * kKiB, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{sizeof rules / sizeof *rules, rules};
  CHECK_CALL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  constexpr long kFlags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_TSYNC |
                          SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
  listener = unseen_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags, &program);
  if (listener < 0) skip("seccomp cannot notify here");
  has_listener.open();
}

// Grows at a steady pace through three stalls, once `is_watched` holds.
template <typename Grow, typename IsWatched>
void grow_through_stalls(Grow grow, IsWatched is_watched) {
  control_the_disk();
  int steps_watched = 0;
  int stalls = 0;
  CHECK(eventually([&] {
    grow();
    if (is_watched() && ++steps_watched % 8 == 0 && stalls_left == 0) {
      if (stalls++ == 3) return true;
      stalls_left = 1;
    }
    return false;
  }));
  next_totals();
}

}  // namespace

TEST_WITH(small_objects_keep_their_bytes_when_the_disk_stalls, WATCH_WITH_ROOM) {
  Leak leak(1000);
  grow_through_stalls([&] { leak.grow(256 * kKiB); },
                      [&] { return backing_of(leak.newest()) == Backing::kSharedSpillFile; });
  CHECK(leak.is_intact());
}

TEST_WITH(a_buffer_that_grows_in_place_keeps_its_bytes_when_the_disk_stalls, WATCH_WITH_ROOM) {
  constexpr size_t kStep = 128 * kKiB;
  uint8_t* buffer = nullptr;
  size_t steps = 0;
  grow_through_stalls(
      [&] {
        buffer = static_cast<uint8_t*>(realloc(buffer, ++steps * kStep));
        memset(buffer + (steps - 1) * kStep, steps % 255 + 1, kStep);
      },
      [&] { return steps * kStep > 4 * kMiB && backing_of(buffer) == Backing::kSharedSpillFile; });
  for (size_t step = 1; step <= steps; ++step) {
    CHECK_THAT(is_filled_with(buffer + (step - 1) * kStep, kStep, step % 255 + 1),
               "piece %zu of %zu is lost", step, steps);
  }
  free(buffer);
}

TEST_WITH(a_large_buffer_waits_out_a_stall_and_is_not_copied_into_ram, WATCH_WITH_ROOM) {
  constexpr size_t kStep = 128 * kKiB;
  uint8_t* buffer = nullptr;
  size_t bytes = 0;
  uintptr_t settled_at = 0;
  grow_through_stalls(
      [&] {
        // Quickly at first, so that the buffer is large by the time of the stalls.
        const size_t step = bytes < 160 * kMiB ? 32 * kStep : kStep;
        buffer = static_cast<uint8_t*>(realloc(buffer, bytes += step));
        buffer[bytes - 1] = 1;
        CHECK_THAT(settled_at == 0 || settled_at == address_of(buffer), "it moved at %zu", bytes);
      },
      [&] {
        if (bytes > 160 * kMiB && backing_of(buffer) == Backing::kSharedSpillFile) {
          settled_at = address_of(buffer);
        }
        return settled_at != 0;
      });
  free(buffer);
}

TEST_WITH(a_fork_does_not_wait_for_a_buffer_that_waits_for_the_disk, WATCH_WITH_ROOM) {
  constexpr size_t kStep = kMiB;
  static std::atomic<bool> is_large;
  static std::atomic<size_t> bytes;
  control_the_disk();
  start_thread([](void*) -> void* {
    uint8_t* buffer = nullptr;
    for (; bytes < 1024 * kMiB; sleep_ms(5)) {
      buffer = static_cast<uint8_t*>(realloc(buffer, bytes + kStep));
      bytes += kStep;
      is_large = bytes > 200 * kMiB && backing_of(buffer) == Backing::kSharedSpillFile;
    }
    return buffer;
  });
  CHECK(eventually([] { return is_large.load(); }));
  stalls_left = 1000;
  size_t stuck_at = 0;
  CHECK(eventually([&] {
    stuck_at = bytes;
    sleep_ms(200);
    return bytes == stuck_at;
  }));
  CHECK(stuck_at < 1024 * kMiB);
  fork_once();
  CHECK_THAT(bytes == stuck_at, "the fork returned only once the buffer had grown");
}
