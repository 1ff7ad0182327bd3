#include "support/racers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "support/process.h"

namespace test {
namespace {

constexpr size_t kMessageBytes = 128;
constexpr size_t kBulkBytes = 256 * kKiB;
constexpr int kTimeoutMs = 20;
constexpr int kLastSignal = -1;

int racing_signal() { return SIGRTMIN + 3; }
int own_thread_id() { return static_cast<int>(syscall(SYS_gettid)); }
uint8_t byte_at(uint64_t position) { return position % 251; }

volatile sig_atomic_t last_signal_value;

template <typename T>
T load(const T& value) {
  return __atomic_load_n(&value, __ATOMIC_SEQ_CST);
}

template <typename T>
void count_up(T& value) {
  __atomic_add_fetch(&value, 1, __ATOMIC_SEQ_CST);
}

void check_result(const char* what, long result, size_t expected) {
  CHECK_THAT(result == static_cast<long>(expected), "%s returned %ld for %zu: %s", what, result,
             expected, result < 0 ? strerror(errno) : "no error");
}

void rest_us(unsigned duration) { check_result("usleep", usleep(duration), 0); }

}  // namespace

char state_of_thread(int id) {
  char text[128] = {};
  snprintf(text, sizeof text, "/proc/self/task/%d/stat", id);
  const int file = open(text, O_RDONLY | O_CLOEXEC);
  const bool is_read = read(file, text, sizeof text - 1) > 0;
  close(file);
  const char* name_end = strrchr(text, ')');
  return is_read && name_end != nullptr ? name_end[2] : '?';
}

template <void (Racers::*Body)()>
void Racers::launch() {
  threads_[launched_++] = start_thread(
      [](void* self) -> void* {
        (static_cast<Racers*>(self)->*Body)();
        return nullptr;
      },
      this);
}

void Racers::start(void* (*allocate)(size_t)) {
  CHECK(pipe(messages_) == 0 && pipe(bulk_) == 0 && sem_init(&signal_taken_, 0, 0) == 0);
  sent_message_ = static_cast<uint8_t*>(allocate(kMessageBytes));
  received_message_ = static_cast<uint8_t*>(allocate(kMessageBytes));
  events_ = allocate(4 * sizeof(epoll_event));

  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int, siginfo_t* signal, void*) {
    last_signal_value = signal->si_code == SI_QUEUE ? signal->si_value.sival_int : 0;
  };
  CHECK(sigaction(racing_signal(), &action, nullptr) == 0);

  // They inherit this mask, so that no signal but their own gives them a reason for EINTR.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  launch<&Racers::feed_messages>();
  launch<&Racers::read_messages>();
  launch<&Racers::write_bulk>();
  launch<&Racers::drain_bulk>();
  launch<&Racers::wait_with_timeout>();
  launch<&Racers::watch_timeouts>();
  launch<&Racers::send_signals>();
  launch<&Racers::take_signals>();
  launch<&Racers::fork_children>();
  launch<&Racers::start_threads>();
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void Racers::stop() {
  __atomic_store_n(&stopping_, true, __ATOMIC_SEQ_CST);
  for (const pthread_t thread : threads_) CHECK(pthread_join(thread, nullptr) == 0);
}

bool Racers::goes_on() {
  count_up(steps_);
  return !load(stopping_);
}

void Racers::feed_messages() {
  uint64_t position = 0;
  do {
    for (size_t index = 0; index < kMessageBytes; ++index)
      sent_message_[index] = byte_at(position++);
    check_result("write", write(messages_[1], sent_message_, kMessageBytes), kMessageBytes);
    rest_us(700);
  } while (goes_on());
  close(messages_[1]);
}

void Racers::read_messages() {
  const int set = epoll_create1(EPOLL_CLOEXEC);
  auto* events = static_cast<epoll_event*>(events_);
  epoll_event wanted{EPOLLIN, {}};
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, messages_[0], &wanted) == 0);
  for (uint64_t position = 0, round = 0;; ++round) {
    if (round % 2 == 0) {
      wanted.data.u64 = round;
      CHECK(epoll_ctl(set, EPOLL_CTL_MOD, messages_[0], &wanted) == 0);
      check_result("epoll_wait", epoll_wait(set, events, 4, round % 4 == 0 ? -1 : 600'000), 1);
      CHECK(events->data.u64 == round);
    }
    const ssize_t bytes = read(messages_[0], received_message_, kMessageBytes);
    if (bytes == 0) break;
    check_result("read", bytes, kMessageBytes);
    for (size_t index = 0; index < kMessageBytes; ++index) {
      CHECK(received_message_[index] == byte_at(position++));
    }
    count_up(steps_);
  }
  close(set);
  close(messages_[0]);
}

void Racers::write_bulk() {
  static uint8_t bytes[kBulkBytes + 251];
  for (size_t index = 0; index < sizeof bytes; ++index) bytes[index] = byte_at(index);
  uint64_t round = 0;
  do {
    uint8_t* start = bytes + round * kBulkBytes % 251;
    const iovec parts[] = {{start, 70'000}, {start, 0}, {start + 70'000, kBulkBytes - 70'000}};
    check_result("a large write",
                 ++round % 2 == 0 ? write(bulk_[1], start, kBulkBytes) : writev(bulk_[1], parts, 3),
                 kBulkBytes);
    rest_us(4000);
  } while (goes_on());
  close(bulk_[1]);
}

void Racers::drain_bulk() {
  static uint8_t bytes[64 * kKiB];
  static uint8_t expected[sizeof bytes + 251];
  for (size_t index = 0; index < sizeof expected; ++index) expected[index] = byte_at(index);
  uint64_t position = 0;
  while (const ssize_t count = read(bulk_[0], bytes, sizeof bytes)) {
    CHECK_THAT(count > 0, "read: %s", strerror(errno));
    CHECK(memcmp(bytes, expected + position % 251, count) == 0);
    position += count;
    count_up(steps_);
  }
  CHECK(position % kBulkBytes == 0);
  close(bulk_[0]);
}

void Racers::wait_with_timeout() {
  __atomic_store_n(&timed_waiter_, own_thread_id(), __ATOMIC_SEQ_CST);
  const int set = epoll_create1(EPOLL_CLOEXEC);
  epoll_event event{};
  do {
    const uint64_t began = now_ms();
    count_up(timed_waits_);
    const int result = epoll_wait(set, &event, 1, kTimeoutMs);
    count_up(timed_waits_);
    check_result("a timed epoll_wait", result, 0);
    CHECK_THAT(now_ms() - began >= kTimeoutMs, "epoll_wait timed out early");
  } while (goes_on());
  close(set);
}

// Load keeps a thread from running, but not asleep. Seen asleep in one wait, it is past its
// deadline a timeout later. If it is asleep even then, having resumed late, that sleep is its last.
void Racers::watch_timeouts() {
  constexpr uint64_t kSlackMs = 150;
  uint64_t watched = 0;
  int sightings = 0;
  do {
    const uint64_t wait = load(timed_waits_);
    if (wait != watched) sightings = 0;
    watched = wait;
    if (wait % 2 == 1 && state_of_thread(load(timed_waiter_)) == 'S' &&
        wait == load(timed_waits_)) {
      CHECK_THAT(++sightings < 4, "epoll_wait sleeps on past its timeout");
    }
    sleep_ms(kTimeoutMs + kSlackMs);
  } while (goes_on());
}

// One at a time, so a signal that is lost, or that ends no wait, is missed.
void Racers::send_signals() {
  CHECK(eventually([&] { return load(signal_taker_) != 0; }));
  for (int value = 1, sent = 0; sent != kLastSignal; ++value) {
    sent = value == 1 || goes_on() ? value : kLastSignal;
    siginfo_t signal{};
    signal.si_code = SI_QUEUE;
    signal.si_value.sival_int = sent;
    CHECK(syscall(SYS_rt_tgsigqueueinfo, getpid(), load(signal_taker_), racing_signal(), &signal) ==
          0);
    timespec deadline{};
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 90;
    CHECK_THAT(sem_timedwait(&signal_taken_, &deadline) == 0, "signal %d ended no wait", sent);
    rest_us(900);
  }
}

void Racers::take_signals() {
  __atomic_store_n(&signal_taker_, own_thread_id(), __ATOMIC_SEQ_CST);
  const int set = epoll_create1(EPOLL_CLOEXEC);
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, racing_signal());
  epoll_event event{};
  for (int expected = 1, value = 0; value != kLastSignal; ++expected) {
    CHECK(epoll_pwait(set, &event, 1, -1, &others) == -1 && errno == EINTR);
    value = last_signal_value;
    CHECK_THAT(value == expected || value == kLastSignal, "EINTR with signal %d, not %d", value,
               expected);
    count_up(steps_);
    sem_post(&signal_taken_);
  }
  close(set);
}

void Racers::fork_children() {
  do {
    CHECK(succeeds(start_child([] {})));
    rest_us(20'000);
  } while (goes_on());
}

void Racers::start_threads() {
  const auto take_steps = [](void* self) -> void* {
    for (int step = 0; step < 2000; ++step) count_up(static_cast<Racers*>(self)->steps_);
    return nullptr;
  };
  do {
    CHECK(pthread_join(start_thread(take_steps, this), nullptr) == 0);
    rest_us(500);
  } while (goes_on());
}

}  // namespace test
