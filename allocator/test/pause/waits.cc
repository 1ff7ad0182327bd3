// Threads that are asleep in a call when the pause comes.
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "pause/bar.h"
#include "pause/pausing.h"

using namespace test;

namespace {

constexpr int kTimeoutMs = 600;
constexpr timespec kTimeout{0, kTimeoutMs * 1'000'000L};

// A timeout that began again, or that stood still too, is at least 200 ms late every time. Load
// makes it late only now and then, so one punctual wait is enough.
void check_timeout_is_kept(long (*wait)()) {
  CHECK(eventually([=] {
    uint64_t took = 0;
    bool was_in_time = false;
    {
      const Sleeper sleeper([&] {
        const uint64_t began = now_ms();
        CHECK_THAT(wait() == 0, "%s", strerror(errno));
        took = now_ms() - began;
      });
      sleep_ms(200);
      as_keeper([&] {
        pause_for([&] {
          sleep_ms(200);
          was_in_time = !sleeper.has_returned();
        });
      });
    }
    CHECK_THAT(took >= kTimeoutMs, "timed out after %lu ms", took);
    return was_in_time && took < kTimeoutMs + 150;
  }));
}

template <typename Wake>
void check_left_alone(const Sleeper& sleeper, Wake wake) {
  as_keeper([] {
    CHECK(try_pause([] {}).stood_still_ns == 0);
    check_refused(Ending::kUnsafe, "resumed exactly");
  });
  CHECK(!sleeper.has_returned());
  wake();
}

struct Sockets {
  Sockets() { CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0); }
  void send_byte() const { CHECK(write(ends[1], "", 1) == 1); }
  int ends[2] = {};
};

std::atomic<int> handling_thread;

void handle(int signal) {
  struct sigaction action {};
  action.sa_handler = [](int) { handling_thread = gettid(); };
  action.sa_flags = SA_RESTART;
  CHECK(sigaction(signal, &action, nullptr) == 0);
}

void wait_for_eintr() {
  epoll_event event{};
  CHECK(epoll_wait(epoll_create1(0), &event, 1, 80'000) == -1 && errno == EINTR);
  CHECK(handling_thread == gettid());
}

}  // namespace

TEST(epoll_wait_keeps_its_deadline) {
  check_timeout_is_kept([]() -> long {
    epoll_event event{};
    return epoll_wait(epoll_create1(0), &event, 1, kTimeoutMs);
  });
}

TEST(epoll_pwait_keeps_its_deadline) {
  check_timeout_is_kept([]() -> long {
    epoll_event event{};
    return epoll_pwait(epoll_create1(0), &event, 1, kTimeoutMs, nullptr);
  });
}

TEST(poll_keeps_its_deadline) {
  check_timeout_is_kept([]() -> long { return poll(nullptr, 0, kTimeoutMs); });
}

TEST(ppoll_keeps_its_deadline) {
  check_timeout_is_kept([]() -> long { return ppoll(nullptr, 0, &kTimeout, nullptr); });
}

TEST(select_keeps_its_deadline) {
  check_timeout_is_kept([] {
    timeval timeout{0, kTimeoutMs * 1000L};
    return syscall(SYS_select, 0, nullptr, nullptr, nullptr, &timeout);
  });
}

TEST(pselect_keeps_its_deadline) {
  check_timeout_is_kept(
      []() -> long { return pselect(0, nullptr, nullptr, nullptr, &kTimeout, nullptr); });
}

TEST(futex_keeps_its_deadline) {
  check_timeout_is_kept([]() -> long {
    int word = 0;
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &kTimeout);
    return errno == ETIMEDOUT ? 0 : -1;
  });
}

TEST(read_of_a_socket_goes_on) {
  const Sockets sockets;
  char byte = 0;
  const Sleeper reader([&] { CHECK(read(sockets.ends[0], &byte, 1) == 1); });
  as_keeper([] { pause_for([] {}); });
  sockets.send_byte();
}

TEST(read_of_a_socket_with_a_timeout_is_left_alone) {
  const Sockets sockets;
  const timeval timeout{600, 0};
  CHECK(setsockopt(sockets.ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
  char byte = 0;
  const Sleeper reader([&] { CHECK(read(sockets.ends[0], &byte, 1) == 1); });
  check_left_alone(reader, [&] { sockets.send_byte(); });
}

TEST(socket_timeout_set_out_of_sight_is_learned_from_one_pause) {
  const Sockets sockets;
  CHECK(succeeds(start_child([&] {
    const timeval timeout{600, 0};
    CHECK(setsockopt(sockets.ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
  })));
  char byte = 0;
  const Sleeper reader([&] { CHECK(read(sockets.ends[0], &byte, 1) == 1); });
  as_keeper([] { pause_for([] {}); });
  CHECK(eventually([&] { return state_of_thread(reader.id()) == 'S'; }));
  check_left_alone(reader, [&] { sockets.send_byte(); });
}

TEST(timed_epoll_wait_that_bypasses_libc_is_left_alone) {
  const Sockets sockets;
  const int set = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, sockets.ends[0], &event) == 0);
  const Sleeper waiter([&] { CHECK(syscall(SYS_epoll_wait, set, &event, 1, 600'000) == 1); });
  check_left_alone(waiter, [&] { sockets.send_byte(); });
}

TEST(blocked_write_is_left_alone) {
  static char bytes[kMiB];
  const Sockets sockets;
  const Sleeper writer([&] { CHECK(write(sockets.ends[1], bytes, kMiB) == kMiB); });
  check_left_alone(writer, [&] { CHECK(recv(sockets.ends[0], bytes, kMiB, MSG_WAITALL) == kMiB); });
}

TEST(worker_of_io_uring_prevents_a_pause) {
  io_uring_params parameters{};
  parameters.flags = IORING_SETUP_SQPOLL;
  if (syscall(SYS_io_uring_setup, 4, &parameters) < 0) skip("io_uring is not allowed here");
  CHECK(eventually([] {
    Result result{};
    as_keeper([&] { result = try_pause([] {}); });
    return result.outcome == Ending::kUnsafe && strstr(result.reason, "io_uring") != nullptr;
  }));
}

TEST(signal_for_a_paused_thread_still_ends_its_wait) {
  handle(SIGUSR1);
  const int process = getpid();
  const Sleeper waiter(wait_for_eintr);
  as_keeper([&] { pause_for([&] { syscall(SYS_tgkill, process, waiter.id(), SIGUSR1); }); });
}

TEST(signal_for_the_paused_process_still_goes_to_its_main_thread) {
  handle(SIGUSR1);
  const int process = getpid();
  const Gate finished;
  const auto await_end = [&] { finished.await(); };
  const Sleeper others[] = {Sleeper(await_end), Sleeper(await_end), Sleeper(await_end)};
  for (int round = 0; round < 50; ++round) {
    std::thread keeper = start_keeper([&] {
      while (blocked_call_of(process) != SYS_epoll_wait) usleep(100);
      pause_for([&] { kill(process, SIGUSR1); });
    });
    wait_for_eintr();
    keeper.join();
  }
  for (size_t count = 0; count < std::size(others); ++count) finished.open();
}

TEST(process_that_is_stopped_during_pauses_stays_stopped_until_continued) {
  auto* steps = static_cast<std::atomic<uint64_t>*>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t child = start_child([&] {
    start_keeper([] {
      for (;;) try_pause([] { usleep(300); });
    }).detach();
    for (;; usleep(50)) ++*steps;
  });
  for (int round = 0; round < 20; ++round) {
    const uint64_t before = *steps;
    CHECK(eventually([&] { return *steps != before; }));
    int status = 0;
    kill(child, SIGSTOP);
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    const uint64_t stopped_at = *steps;
    sleep_ms(10);
    CHECK(*steps == stopped_at);
    kill(child, SIGCONT);
  }
  kill(child, SIGKILL);
}

TEST(epoll_wait_on_a_set_that_was_closed_is_left_alone) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const int set = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) == 0);
  const Sleeper sleeper([&] { CHECK(epoll_wait(set, &event, 1, -1) == 1); });
  close(set);
  as_keeper([] { check_refused(Ending::kUnsafe, "resumed"); });
  CHECK(write(ends[1], "", 1) == 1);
}

TEST(batch_of_messages_behind_a_bar_is_never_cut_short) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  const pid_t sender = start_child([&] {
    CHECK(close(ends[0]) == 0);
    while (send(ends[1], "", 1, MSG_NOSIGNAL) == 1) {
    }
  });
  race_with_pauses(1000, [&] {
    usleep(1);
    mmsghdr messages[256] = {};
    const pausing::Bar bar;
    const int count = recvmmsg(ends[0], messages, std::size(messages), 0, nullptr);
    CHECK_THAT(count == std::ssize(messages), "it returned %d", count);
  });
  kill(sender, SIGKILL);
}
