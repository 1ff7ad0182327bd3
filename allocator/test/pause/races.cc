// Everything at once, and calls that a thread enters just after the pause has looked at it.
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <pty.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "pause/pausing.h"

using namespace test;

namespace {

constexpr size_t kBytes = 600 * kKiB;
constexpr int kPauses = 300;

const uint8_t* pattern() {
  static uint8_t bytes[kBytes];
  for (size_t index = 0; bytes[kBytes - 1] == 0 && index < kBytes; ++index) {
    bytes[index] = 1 + index % 251;
  }
  return bytes;
}

void spin_a_little() {
  for (int turn = 0; turn < 100'000; ++turn) opaque(turn);
}

void check_whole(ssize_t result) {
  CHECK_THAT(result == kBytes, "moved %zd of %zu bytes", result, kBytes);
}

void read_whole(int from, uint8_t* to) {
  for (size_t filled = 0; filled < kBytes;) {
    const ssize_t count = read(from, to + filled, kBytes - filled);
    CHECK(count > 0);
    filled += count;
  }
}

// The other end is in another process, which no pause holds up.
template <typename Send>
void race_sender(const int (&ends)[2], Send send) {
  const uint8_t* expected = pattern();
  const Gate received;
  const pid_t reader = start_child([&] {
    static uint8_t bytes[kBytes];
    for (;; received.open()) {
      read_whole(ends[0], bytes);
      CHECK(memcmp(bytes, expected, kBytes) == 0);
    }
  });
  race_with_pauses(kPauses, [&] {
    check_whole(send(ends[1], const_cast<uint8_t*>(expected)));
    received.await();
    spin_a_little();
  });
  kill(reader, SIGKILL);
}

template <typename Send>
void race_socket_sender(Send send) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  race_sender(ends, send);
}

template <typename Receive>
void race_receiver(Receive receive) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const uint8_t* expected = pattern();
  const pid_t writer = start_child([&] {
    for (;;) check_whole(write(ends[1], expected, kBytes));
  });
  race_with_pauses(kPauses, [&] {
    static uint8_t bytes[kBytes];
    memset(bytes, 0, kBytes);
    check_whole(receive(ends[0], bytes));
    CHECK(memcmp(bytes, expected, kBytes) == 0);
    usleep(200);
  });
  kill(writer, SIGKILL);
}

struct Pieces {
  explicit Pieces(uint8_t* bytes) {
    for (size_t index = 0; index < kCount; ++index) {
      vectors[index] = {bytes + index * (kBytes / kCount), kBytes / kCount};
    }
    message.msg_iov = vectors;
    message.msg_iovlen = kCount;
  }

  static constexpr size_t kCount = 150;
  iovec vectors[kCount] = {};
  msghdr message{};
};

template <typename Wait>
void race_short_wait(Wait ends_properly) {
  race_with_pauses(kPauses, [&] {
    CHECK_THAT(ends_properly(), "%s", strerror(errno));
    spin_a_little();
  });
}

// Repeats a write that nobody reads, and ends each with a signal, until a pause has cut one short
// and left its thread waiting for room for the rest.
void end_rest_of_write(void (*end)(pthread_t)) {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  CHECK(sigaction(SIGUSR1, &action, nullptr) == 0);
  const uint64_t began = now_ms();
  for (bool was_cut = false; !was_cut;) {
    CHECK(now_ms() < began + 90'000);
    int ends[2];
    CHECK(pipe(ends) == 0);
    std::atomic<int> id = 0;
    std::thread writer([&] {
      id = gettid();
      for (uint64_t turns = now_ms() % 8; turns > 0; --turns) spin_a_little();
      CHECK(write(ends[1], pattern(), kBytes) == fcntl(ends[1], F_GETPIPE_SZ));
    });
    as_keeper([&] {
      for (uint64_t call = 0; call != SYS_write && !was_cut;) {
        try_pause([] {});
        call = id != 0 ? blocked_call_of(id) : 0;
        was_cut = call == SYS_poll || call == SYS_restart_syscall;
      }
    });
    if (was_cut) {
      end(writer.native_handle());
    } else {
      pthread_kill(writer.native_handle(), SIGUSR1);
    }
    writer.join();
    close(ends[0]);
    close(ends[1]);
  }
}

std::atomic<uint64_t> relay_steps;

// Each thread starts the next and ends, so a list of them is out of date at once.
void* run_relay(void* /*unused*/) {
  ++relay_steps;
  pthread_detach(pthread_self());
  start_thread(run_relay);
  return nullptr;
}

constexpr timespec kShortTimeout{0, 100'000};

}  // namespace

TEST(writers_and_racers_notice_none_of_thousands_of_pauses) {
  static std::atomic<uint64_t> counters[2];
  std::atomic<bool> stopping = false;
  const auto write_on = [&](std::atomic<uint64_t>* counter) {
    for (uint64_t count = 0; !stopping; ++count) {
      CHECK_THAT(counter->exchange(count + 1) == count, "a write was lost");
      if (count % 4096 == 0) usleep(100);
    }
  };
  std::thread first(write_on, &counters[0]);
  std::thread second(write_on, &counters[1]);
  Racers racers;
  racers.start();
  as_keeper([&] {
    pause_many_times(3000, [&] {
      const uint64_t steps = racers.steps();
      const uint64_t copies[] = {counters[0], counters[1]};
      usleep(20);
      counters[0] = copies[0];
      counters[1] = copies[1];
      CHECK_THAT(racers.steps() == steps, "a thread ran during the pause");
    });
  });
  stopping = true;
  first.join();
  second.join();
  racers.stop();
}

TEST(thread_that_starts_during_a_pause_is_stopped_too) {
  start_thread(run_relay);
  as_keeper([] {
    pause_many_times(kPauses, [] {
      const uint64_t steps = relay_steps;
      usleep(300);
      CHECK_THAT(relay_steps == steps, "a thread ran during the pause");
    });
  });
}

TEST(copy_file_range_is_whole) {
  const int from = memfd_create("pattern", 0);
  const int to = memfd_create("copy", 0);
  check_whole(write(from, pattern(), kBytes));
  race_with_pauses(kPauses, [=] {
    off_t offsets[2] = {};
    check_whole(copy_file_range(from, &offsets[0], to, &offsets[1], kBytes, 0));
  });
}

TEST(pipe_write_is_whole) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  race_sender(ends, [](int to, uint8_t* bytes) { return write(to, bytes, kBytes); });
}

TEST(terminal_write_is_whole) {
  int ends[2];
  termios raw{};
  cfmakeraw(&raw);
  if (openpty(&ends[0], &ends[1], nullptr, &raw, nullptr) != 0) skip("there are no terminals here");
  race_sender(ends, [](int to, uint8_t* bytes) { return write(to, bytes, kBytes); });
}

TEST(writev_is_whole) {
  race_socket_sender(
      [](int to, uint8_t* bytes) { return writev(to, Pieces(bytes).vectors, Pieces::kCount); });
}

TEST(send_is_whole) {
  race_socket_sender([](int to, uint8_t* bytes) { return send(to, bytes, kBytes, MSG_NOSIGNAL); });
}

TEST(sendmsg_is_whole) {
  race_socket_sender([](int to, uint8_t* bytes) {
    const Pieces pieces(bytes);
    return sendmsg(to, &pieces.message, 0);
  });
}

TEST(sendfile_is_whole) {
  const int file = memfd_create("pattern", 0);
  check_whole(write(file, pattern(), kBytes));
  race_socket_sender([=](int to, uint8_t*) {
    off_t offset = 0;
    return sendfile(to, file, &offset, 2 * kBytes);
  });
}

TEST(recv_that_waits_for_all_is_whole) {
  race_receiver([](int from, uint8_t* bytes) { return recv(from, bytes, kBytes, MSG_WAITALL); });
}

TEST(recvmsg_that_waits_for_all_is_whole) {
  race_receiver([](int from, uint8_t* bytes) {
    Pieces pieces(bytes);
    return recvmsg(from, &pieces.message, MSG_WAITALL);
  });
}

TEST(datagrams_are_not_joined) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  race_with_pauses(kPauses, [&] {
    char bytes[64];
    CHECK(write(ends[1], "one", 3) == 3 && write(ends[1], "two", 3) == 3);
    CHECK(recv(ends[0], bytes, sizeof bytes, MSG_WAITALL) == 3 && read(ends[0], bytes, 64) == 3);
  });
}

TEST(read_of_dev_zero_is_whole) {
  const int zero = open("/dev/zero", O_RDONLY);
  race_with_pauses(kPauses, [&] {
    static uint8_t bytes[kBytes];
    bytes[kBytes - 1] = 1;
    check_whole(read(zero, bytes, kBytes));
    CHECK(bytes[kBytes - 1] == 0);
  });
}

TEST(getrandom_is_whole_and_keeps_registers_flags_and_red_zone) {
  race_with_pauses(kPauses, [] {
    static uint8_t bytes[kBytes];
    long result = SYS_getrandom;
    uint8_t* buffer = bytes;
    size_t count = kBytes;
    uint64_t kept[4] = {};
    bool carry = false;
    asm volatile(
        "sub $128, %%rsp; movq $7, -128(%%rsp); mov $8, %%r8; mov $9, %%r9; mov $10, %%r10;"
        "stc; syscall; setc %[carry]; mov -128(%%rsp), %%rcx; add $128, %%rsp;"
        "mov %%rcx, (%[kept]); mov %%r8, 8(%[kept]); mov %%r9, 16(%[kept]); mov %%r10, 24(%[kept])"
        : "+a"(result), "+D"(buffer), "+S"(count), [carry] "=&r"(carry)
        : "d"(0), [kept] "b"(kept)
        : "rcx", "r8", "r9", "r10", "r11", "memory", "cc");
    check_whole(result);
    CHECK(buffer == bytes && count == kBytes && carry);
    CHECK(kept[0] == 7 && kept[1] == 8 && kept[2] == 9 && kept[3] == 10);
  });
}

TEST(signal_still_ends_a_write_that_a_pause_had_cut) {
  end_rest_of_write([](pthread_t writer) { pthread_kill(writer, SIGUSR1); });
}

TEST(thread_can_be_cancelled_in_a_write_that_a_pause_had_cut) {
  end_rest_of_write([](pthread_t writer) { pthread_cancel(writer); });
}

TEST(sigtimedwait_sees_no_eintr) {
  sigset_t none;
  sigemptyset(&none);
  race_short_wait(
      [&] { return sigtimedwait(&none, nullptr, &kShortTimeout) == -1 && errno == EAGAIN; });
}

TEST(semtimedop_sees_no_eintr) {
  const int set = semget(IPC_PRIVATE, 1, 0600);
  if (set < 0) skip("there are no System V semaphores here");
  sembuf take{0, -1, 0};
  std::atomic<int> wrong_errors = 0;
  race_short_wait([&] {
    if (semtimedop(set, &take, 1, &kShortTimeout) != -1 || errno != EAGAIN) ++wrong_errors;
    return true;  // the set must be removed in any case
  });
  semctl(set, 0, IPC_RMID);
  CHECK(wrong_errors == 0);
}

TEST(io_getevents_sees_no_eintr) {
  aio_context_t context = 0;
  if (syscall(SYS_io_setup, 1, &context) != 0) skip("there is no asynchronous I/O here");
  io_event event{};
  race_short_wait(
      [&] { return syscall(SYS_io_getevents, context, 1, 1, &event, &kShortTimeout) == 0; });
}

TEST(epoll_pwait2_sees_no_eintr) {
  const int set = epoll_create1(0);
  epoll_event event{};
  const auto wait = [&] { return syscall(SYS_epoll_pwait2, set, &event, 1, &kShortTimeout, 0, 8); };
  if (wait() != 0) skip("there is no epoll_pwait2 here");
  race_short_wait([&] { return wait() == 0; });
}

TEST(socket_with_a_timeout_sees_no_eintr) {
  int ends[2];
  const timeval timeout{0, 1000};
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
  race_short_wait([&] {
    for (int turn = 0; turn < 20; ++turn) spin_a_little();
    char byte = 0;
    return recv(ends[0], &byte, 1, 0) == -1 && errno == EAGAIN;
  });
}

// The kernel drops an ignored signal at once, unless its target is traced.
TEST(ignored_sigchld_ends_no_wait) {
  const int set = epoll_create1(0);
  std::atomic<bool> stopping = false;
  std::thread waiter([&] {
    for (epoll_event event{}; !stopping;) CHECK(epoll_wait(set, &event, 1, 2) == 0);
  });
  race_with_pauses(1000, [] { CHECK(succeeds(start_child([] {}))); });
  stopping = true;
  waiter.join();
}
