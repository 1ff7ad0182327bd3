// What the tests of the pause share. They link its sources, and run on libc's own malloc.
#pragma once

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include <atomic>
#include <thread>

#include "pause/pause.h"
#include "support/process.h"
#include "support/racers.h"

namespace test {

namespace pausing = oakum::os::pause;
using pausing::Result;
using Ending = pausing::Outcome;

// So long that no load makes a pause give up.
constexpr oakum::Millis kPatient = 60'000;

inline void block_all_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
}

// Like the keeper, it is not the main thread and takes no signal.
template <typename Body>
std::thread start_keeper(Body body) {
  sigset_t previous;
  pthread_sigmask(SIG_SETMASK, nullptr, &previous);
  block_all_signals();
  std::thread keeper(body);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return keeper;
}

template <typename Body>
void as_keeper(Body body) {
  start_keeper(body).join();
}

template <typename Work>
Result try_pause(Work work, oakum::Millis patience = kPatient) {
  return pausing::run([](void* context) { (*static_cast<Work*>(context))(); }, &work, 0, patience);
}

// Any thread may be in an unsuitable call for a moment.
template <typename Work>
Result pause_when_safe(Work work, oakum::Millis patience = kPatient) {
  Result result{};
  CHECK_THAT(eventually([&] {
               result = try_pause(work, patience);
               return result.outcome != Ending::kUnsafe && result.outcome != Ending::kSlow;
             }),
             "%s", result.reason);
  return result;
}

template <typename Work>
void pause_for(Work work) {
  const Result result = pause_when_safe(work);
  CHECK_THAT(result.outcome == Ending::kDone, "%s", result.reason);
}

// A busy machine gets through fewer.
template <typename Work>
void pause_many_times(int wanted, Work work) {
  const uint64_t began = now_ms();
  for (int done = 0, round = 0; done < wanted && (done < 10 || now_ms() < began + 10'000);
       ++round) {
    const Result result = try_pause(work);
    CHECK_THAT(result.outcome == Ending::kDone ||
                   (result.outcome == Ending::kUnsafe && now_ms() < began + 90'000),
               "%s", result.reason);
    done += result.outcome == Ending::kDone ? 1 : 0;
    usleep(round % 8 * 30);
  }
}

inline void check_refused(Ending expected, const char* part_of_reason) {
  Result result{};
  CHECK_THAT(eventually([&] {
               bool worked = false;
               result = try_pause([&] { worked = true; });
               CHECK(!worked);
               return result.outcome == expected;
             }),
             "%s", result.reason);
  CHECK_THAT(strstr(result.reason, part_of_reason) != nullptr, "%s", result.reason);
}

// 0 also while it runs.
inline uint64_t blocked_call_of(int thread) {
  char path[64];
  snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread);
  return field_of(path, "");
}

// A thread that has gone to sleep in `body` by the time that this is constructed.
class Sleeper {
 public:
  template <typename Body>
  explicit Sleeper(Body body)
      : thread_([this, body] {
          id_ = gettid();
          body();
          has_returned_ = true;
        }) {
    CHECK(eventually([&] { return has_returned_ || (id_ != 0 && state_of_thread(id_) == 'S'); }));
  }
  ~Sleeper() { thread_.join(); }
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;

  int id() const { return id_; }
  bool has_returned() const { return has_returned_; }

 private:
  std::atomic<int> id_ = 0;
  std::atomic<bool> has_returned_ = false;
  std::thread thread_;
};

// Repeats `body` in a thread of its own while the process is paused again and again.
template <typename Body>
void race_with_pauses(int pauses, Body body) {
  std::atomic<bool> stopping = false;
  std::thread racer([&] {
    do body();
    while (!stopping);
  });
  as_keeper([&] { pause_many_times(pauses, [] {}); });
  stopping = true;
  racer.join();
}

}  // namespace test
