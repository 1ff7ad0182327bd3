// Threads that do what a pause could spoil, and fail the test if they can tell that there was one:
// blocking reads, timed and untimed epoll_wait, large pipe writes, signals, forks and new threads.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "support/harness.h"

namespace test {

// One at a time in a process, since it handles SIGRTMIN + 3.
class Racers {
 public:
  // `allocate` gives the few small buffers that the kernel reads and writes. They are never freed.
  void start(void* (*allocate)(size_t) = malloc);
  // Waits until each racer has been round at least once.
  void stop();

  // Grows whenever any racer gets anywhere.
  uint64_t steps() const { return __atomic_load_n(&steps_, __ATOMIC_RELAXED); }

 private:
  static constexpr size_t kThreads = 10;

  template <void (Racers::*Body)()>
  void launch();
  bool goes_on();

  void feed_messages();
  void read_messages();
  void write_bulk();
  void drain_bulk();
  void wait_with_timeout();
  void watch_timeouts();
  void send_signals();
  void take_signals();
  void fork_children();
  void start_threads();

  pthread_t threads_[kThreads] = {};
  size_t launched_ = 0;
  bool stopping_ = false;
  uint64_t steps_ = 0;

  int messages_[2] = {};
  int bulk_[2] = {};
  uint8_t* sent_message_ = nullptr;
  uint8_t* received_message_ = nullptr;
  void* events_ = nullptr;

  int timed_waiter_ = 0;
  uint64_t timed_waits_ = 0;  // odd during one
  int signal_taker_ = 0;
  sem_t signal_taken_ = {};
};

// The letter that /proc shows for one of this process's threads, such as 'S' for asleep.
char state_of_thread(int id);

}  // namespace test
