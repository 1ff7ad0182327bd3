#include "pause/hold.h"

#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <span>

#include "os/clock.h"

#if defined(__x86_64__)
namespace oakum::os::pause {
namespace {

constexpr Verdict kNotAllowed{Outcome::kForbidden, "ptrace is not allowed"};
constexpr Verdict kTooSlow{Outcome::kSlow, "the threads did not stop in time"};

constexpr Millis kLongestLook = 50;
constexpr uint64_t kLookAgainNs = 10'000'000;

Thread::ProcPath task_folder(int process) {
  return Thread::ProcPath() << "/proc/" << process << "/task";
}

bool has_ended(const Thread& thread) { return ThreadStatus(thread.process, thread.id).has_ended(); }

// False if nothing happened to any traced thread in that time.
bool await_news(uint64_t duration_ns) {
  const SignalSet child = SignalSet{1} << (SIGCHLD - 1);
  const timespec timeout{0, static_cast<long>(duration_ns)};
  return call(SYS_rt_sigtimedwait, &child, 0, &timeout, sizeof child) == SIGCHLD;
}

// Has no code while the thread runs.
siginfo_t peek_at_state(const Thread& thread) {
  siginfo_t news{};
  const long result =
      call(SYS_waitid, P_PID, thread.id, &news, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL, 0);
  if (result == -ECHILD) news.si_code = CLD_EXITED;
  return news;
}

}  // namespace

Verdict Hold::stop_all(const Scope& scope) {
  scope_ = scope;
  count_ = 0;
  spared_thread_exists_ = false;
  const uint64_t first_look_ns = clock_ns(CLOCK_MONOTONIC);
  // Threads that have not stopped yet may start others.
  for (;;) {
    const size_t known = count_;
    if (const Verdict verdict = find_new_threads(); verdict.refuses()) return verdict;
    // A timed call that a thread has entered since the look would start again, and be that late.
    if (began_ns_ == 0 && clock_ns(CLOCK_MONOTONIC) - first_look_ns >
                              max(scope_.patience, kLongestLook) * 1'000'000) {
      return {Outcome::kSlow, "looking at the threads took too long"};
    }
    if (const Verdict verdict = seize_found(); verdict.refuses()) return verdict;
    interrupt_seized();
    const uint64_t deadline_ns = max(began_ns_, first_look_ns) + scope_.patience * 1'000'000;
    if (!await_stops(deadline_ns)) return kTooSlow;
    if (holds_every_thread()) return {};
    if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns) return kTooSlow;
    if (count_ == known) await_news(50'000);  // one that has ended is still being taken down
  }
}

Verdict Hold::find_new_threads() {
  const ScopedFile folder(task_folder(scope_.process).c_str(), O_RDONLY | O_DIRECTORY);
  Verdict verdict = folder.is_open() ? Verdict{} : kNotAllowed;
  folder.for_each_entry([&](View name) {
    const auto id = static_cast<int>(name.take_number());
    if (id != 0 && !verdict.refuses()) verdict = admit(id);
  });
  return verdict;
}

Verdict Hold::admit(int id) {
  if (id == scope_.spared_thread) spared_thread_exists_ = true;
  if (id == scope_.spared_thread || id == scope_.caller) return {};
  for (size_t index = 0; index < count_; ++index) {
    if (threads_[index].thread.id == id) return {};
  }
  if (count_ == kMostThreads) return {Outcome::kSlow, "there are more than 1024 threads"};

  const Thread thread{scope_.process, id};
  const ThreadStatus status(thread.process, id);
  if (!status.has_ended()) {
    if (!status.is_complete()) return kNotAllowed;
    if (status.is_traced()) return {Outcome::kForbidden, "a debugger has the process"};
    if (status.filter_count() != scope_.filter_count) {
      return {Outcome::kForbidden, "a thread has a seccomp filter of its own"};
    }
    if (status.is_io_worker()) return {Outcome::kUnsafe, "io_uring has worker threads"};
    const Look look = look_at(thread);
    if (look == Look::kNotResumable) {
      return {Outcome::kUnsafe, "a thread is in a call that could not be resumed exactly"};
    }
    if (look == Look::kUnreadable && !has_ended(thread)) return kNotAllowed;
  }
  threads_[count_++] = {thread, State::kFound, 0, {}};
  return {};
}

// Seizing disturbs nobody. All are seized before any stops, because the kernel keeps even an
// ignored signal for a traced thread, and wakes another in its place if that one has stopped.
Verdict Hold::seize_found() {
  for (size_t index = count_; index-- > 0;) {
    Held& held = threads_[index];
    if (held.state != State::kFound) continue;
    if (call(SYS_ptrace, PTRACE_SEIZE, held.thread.id, 0, 0) == 0) {
      held.state = State::kSeized;
    } else if (!has_ended(held.thread)) {
      return kNotAllowed;
    } else if (held.thread.id == scope_.process) {
      held.state = State::kEnded;  // stays a zombie for as long as the process lives
    } else {
      held = threads_[--count_];
    }
  }
  return {};
}

// The main thread last: while it runs, the process's signals go to it, as programs expect.
void Hold::interrupt_seized() {
  for (size_t index = count_; index-- > 0;) {
    Held& held = threads_[index];
    if (held.state != State::kSeized) continue;
    if (began_ns_ == 0) began_ns_ = clock_ns(CLOCK_MONOTONIC);
    call(SYS_ptrace, PTRACE_INTERRUPT, held.thread.id, 0, 0);
    held.state = State::kStopping;
  }
}

bool Hold::await_stops(uint64_t deadline_ns) {
  for (;;) {
    collect_stops();
    if (!has_stragglers()) return true;
    const uint64_t left_ns = excess(deadline_ns, clock_ns(CLOCK_MONOTONIC));
    if (left_ns == 0) return false;
    if (!await_news(min(left_ns, kLookAgainNs))) notice_end_of_main_thread();
  }
}

// It is not reported while there are other threads.
void Hold::notice_end_of_main_thread() {
  Held& first = threads_[0];
  if (first.state == State::kStopping && first.thread.id == scope_.process &&
      has_ended(first.thread)) {
    first.state = State::kEnded;
  }
}

void Hold::collect_stops() {
  for (Held& held : std::span(threads_, count_)) {
    if (held.state != State::kStopping) continue;
    const siginfo_t news = peek_at_state(held.thread);
    if (news.si_code == CLD_TRAPPED) {
      held.state = State::kStopped;
      held.signal = news.si_status >> 8 == 0 ? news.si_status : 0;
      held.call.mend(held.thread);
    } else if (news.si_code != 0) {
      held.state = State::kEnded;
    }
  }
}

bool Hold::has_stragglers() const {
  return std::ranges::count(threads_, threads_ + count_, State::kStopping, &Held::state) != 0;
}

// A listing can skip threads while others end, but the folder's link count is exact. Each thread
// that we know is in it, since a traced one stays a zombie until we have gone.
bool Hold::holds_every_thread() const {
  struct stat folder {};
  call(SYS_newfstatat, AT_FDCWD, task_folder(scope_.process).c_str(), &folder, 0);
  const size_t ours = spared_thread_exists_ ? 2 : 1;
  return folder.st_nlink == 2 + ours + count_;
}

int Hold::first_stopped_thread() const {
  for (size_t index = 0; index < count_; ++index) {
    if (threads_[index].state == State::kStopped) return threads_[index].thread.id;
  }
  return 0;
}

// The first set has the bases of fs and gs too. A processor without XSAVE has only the last.
bool Hold::for_each_register(Callback<uint64_t> visit) const {
  uint64_t words[2048] = {};
  for (size_t index = 0; index < count_; ++index) {
    if (threads_[index].state != State::kStopped) continue;
    const auto read_set = [&](int set) {
      iovec filled{words, sizeof words};
      if (call(SYS_ptrace, PTRACE_GETREGSET, threads_[index].thread.id, set, &filled) != 0)
        return false;
      for (size_t word = 0; word < filled.iov_len / sizeof *words; ++word) {
        if (words[word] != 0) visit(words[word]);
      }
      return true;
    };
    if (!read_set(NT_PRSTATUS) || !(read_set(NT_X86_XSTATE) || read_set(NT_PRFPREG))) return false;
  }
  return true;
}

void Hold::ready(Held& held, bool takes_shared_signal) {
  if (held.call.finishes_transfer()) {
    const ThreadStatus status(held.thread.process, held.thread.id);
    const SignalSet taken = held.signal != 0 ? SignalSet{1} << (held.signal - 1) : 0;
    if (takes_shared_signal || status.would_handle(taken | status.own_signals())) {
      held.call.leave_transfer_short(held.thread);
    }
  }
  held.call.catch_up(held.thread);
}

bool Hold::main_thread_has_signal_due() const {
  const Held& first = threads_[0];
  if (count_ == 0 || first.thread.id != scope_.process || first.state != State::kStopped ||
      first.signal != 0) {
    return false;
  }
  const __ptrace_peeksiginfo_args oldest{0, PTRACE_PEEKSIGINFO_SHARED, 1};
  siginfo_t signal{};
  if (call(SYS_ptrace, PTRACE_PEEKSIGINFO, first.thread.id, &oldest, &signal) <= 0) return false;
  const ThreadStatus status(first.thread.process, first.thread.id);
  return status.would_handle(status.shared_signals());
}

void Hold::prepare_release() {
  // A signal sent to the process meanwhile would go to whichever thread wakes first. So the main
  // thread goes ahead, as far as the stop at which it has taken the signal.
  if (main_thread_has_signal_due()) {
    Held& first = threads_[0];
    ready(first, true);
    first.state = State::kReleased;
    call(SYS_ptrace, PTRACE_CONT, first.thread.id, 0, 0);
    const uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + scope_.patience * 1'000'000;
    while (peek_at_state(first.thread).si_code == 0 && clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
      await_news(kLookAgainNs);
    }
  }
  for (size_t index = 0; index < count_; ++index) {
    if (threads_[index].state == State::kStopped) ready(threads_[index], false);
  }
  ended_ns_ = clock_ns(CLOCK_MONOTONIC);
}

void Hold::release_stopped() {
  detach_stopped();
  ended_ns_ = clock_ns(CLOCK_MONOTONIC);
}

// The caller's own clock would add its wait for a CPU, behind all the threads that were let go.
uint64_t Hold::stood_still_ns() const {
  if (began_ns_ == 0) return 0;
  return (ended_ns_ != 0 ? ended_ns_ : clock_ns(CLOCK_MONOTONIC)) - began_ns_;
}

void Hold::detach_stopped() {
  for (size_t index = 0; index < count_; ++index) {
    Held& held = threads_[index];
    if (held.state != State::kStopped) continue;
    ready(held, index == 0 && main_thread_has_signal_due());
    call(SYS_ptrace, PTRACE_DETACH, held.thread.id, 0, held.signal);
    held.state = State::kReleased;
  }
}

void Hold::release_stragglers() {
  for (;;) {
    collect_stops();
    detach_stopped();
    if (!has_stragglers()) return;
    if (!await_news(kLookAgainNs)) notice_end_of_main_thread();
  }
}

}  // namespace oakum::os::pause
#endif
