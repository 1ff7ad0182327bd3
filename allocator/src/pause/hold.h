// The tracer's side of a pause: finds the threads, stops them, and readies them to run again.
//
// No stop is ever collected from the kernel. So when the tracer ends, for whatever reason, all the
// threads run again at once, and each takes the signal that it had stopped for, siginfo and all.
#pragma once

#include "pause/calls.h"
#include "pause/pause.h"

#if defined(__x86_64__)
namespace oakum::os::pause {

struct Verdict {
  Outcome outcome = Outcome::kDone;
  const char* reason = "";

  bool refuses() const { return outcome != Outcome::kDone; }
};

struct Scope {
  int process;
  int caller;
  int spared_thread;
  uint64_t filter_count;  // the caller's, which is known to be harmless
  Millis patience;
};

// Large, and touched only as far as there are threads. Its user has SIGCHLD blocked.
class Hold {
 public:
  Verdict stop_all(const Scope& scope);
  // Up to now, if the threads were never readied for release.
  uint64_t stood_still_ns() const;
  void forget() { began_ns_ = ended_ns_ = 0; }

  int first_stopped_thread() const;
  bool for_each_register(Callback<uint64_t> visit) const;

  // The last thing before the tracer ends.
  void prepare_release();

  // A thread that was told to stop needs mending whenever it does, so the tracer must stay.
  bool has_stragglers() const;
  void release_stopped();
  void release_stragglers();

 private:
  static constexpr size_t kMostThreads = 1024;

  enum class State : uint8_t { kFound, kSeized, kStopping, kStopped, kEnded, kReleased };

  struct Held {
    Thread thread;
    State state;
    int signal;  // the one that it was about to take when it stopped, or 0
    StoppedCall call;
  };

  Verdict find_new_threads();
  Verdict admit(int id);
  Verdict seize_found();
  void interrupt_seized();
  bool await_stops(uint64_t deadline_ns);
  void notice_end_of_main_thread();
  void collect_stops();
  bool holds_every_thread() const;
  void detach_stopped();
  void ready(Held& held, bool takes_shared_signal);
  bool main_thread_has_signal_due() const;

  Scope scope_;
  uint64_t began_ns_;  // when the first thread was told to stop, or 0
  uint64_t ended_ns_;
  bool spared_thread_exists_;
  size_t count_;
  Held threads_[kMostThreads];  // the main thread comes first
};

}  // namespace oakum::os::pause
#endif
