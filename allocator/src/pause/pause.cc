// The life of the tracer: a task that shares our memory but is a process of its own, since no
// thread may trace its siblings. Each pause has a new one.
#include "pause/pause.h"

#include <linux/futex.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "os/clone.h"
#include "os/memory.h"
#include "os/own_memory.h"
#include "pause/bar.h"
#include "pause/helper_process.h"
#include "pause/hold.h"
#include "pause/permission.h"

namespace oakum::os::pause {

#if defined(__x86_64__)
namespace {

constexpr size_t kTracerGuardBytes = 64 * kKiB;
constexpr size_t kTracerStackBytes = 160 * kKiB;
constexpr Millis kWatchEvery = 100;
constexpr Millis kLongestStall = kSecond;

// The kernel writes kGone when the tracer ends.
enum Stage : uint32_t { kGone, kUninvited, kBusy, kAwaitingStragglers };

// Lies above the tracer's stack.
struct Request {
  // Release and acquire carry the other fields to the tracer and back.
  std::atomic<uint32_t> stage;
  Scope scope;
  Work work;
  void* context;
  Published<bool> is_working;
  Verdict verdict;
  Hold hold;
};

Request* request;
int tracer_id;  // until it has been collected
int tracer_parent;

// Not the private kind of futex, because the kernel's own wake-up is not.
void await_change_of_stage(Stage from, Millis timeout) {
  const timespec time{static_cast<time_t>(timeout / 1000),
                      static_cast<long>(timeout % 1000 * 1'000'000)};
  call(SYS_futex, &request->stage, FUTEX_WAIT, from, &time);
}

void change_stage(uint32_t from, Stage to) {
  request->stage.compare_exchange_strong(from, to, kAcquireRelease);
  call(SYS_futex, &request->stage, FUTEX_WAKE, 1);
}

// False if the caller has gone already.
bool set_up_tracer() {
  helper_process::begin("oakum-pause");
  helper_process::set_handler(SIGCHLD, SIG_DFL);  // were it ignored, no stop would be announced
  do {
    if (call(SYS_tgkill, request->scope.process, request->scope.caller, 0) != 0) return false;
    await_change_of_stage(kUninvited, kWatchEvery);
  } while (request->stage.load(kAcquire) == kUninvited);
  return true;
}

// The fences keep the work between the two calls, for whoever reads this after a kill.
void set_working(bool is_working) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  request->is_working.set(is_working);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void tracer_main() {
  if (!set_up_tracer()) return;
  Hold& hold = request->hold;
  const Verdict verdict = hold.stop_all(request->scope);
  if (!verdict.refuses()) {
    set_working(true);
    request->work(request->context);
  }
  request->verdict = verdict;
  set_working(false);
  if (!hold.has_stragglers()) {
    hold.prepare_release();
    return;
  }
  hold.release_stopped();
  change_stage(kBusy, kAwaitingStragglers);
  hold.release_stragglers();
}

bool map_request() {
  if (request != nullptr) return true;
  const size_t bytes = kTracerGuardBytes + kTracerStackBytes + sizeof(Request);
  const uintptr_t start = own_memory::map(bytes);
  if (start == 0) return false;
  call(SYS_mprotect, start, kTracerGuardBytes, PROT_NONE);
  request = pointer_to<Request>(start + kTracerGuardBytes + kTracerStackBytes);
  return true;
}

void kill_tracer() { call(SYS_tgkill, tracer_id, tracer_id, SIGKILL); }

void collect_tracer() {
  call(SYS_wait4, tracer_id, 0, __WCLONE, 0);
  tracer_id = 0;
}

// One that only waits for a CPU would need it to die too, and might leave a call unmended.
bool is_worth_killing() {
  return request->is_working.get() || !ThreadStatus(tracer_id, tracer_id).is_runnable();
}

// Counts waits and not the clock, which also runs while the whole process is stopped or frozen.
void watch_tracer(Millis patience) {
  for (Millis waited = 0; request->stage.load(kAcquire) == kBusy; waited += kWatchEvery) {
    if (waited >= 2 * patience + kLongestStall && is_worth_killing()) {
      kill_tracer();
      collect_tracer();
      return;
    }
    await_change_of_stage(kBusy, kWatchEvery);
  }
  if (request->stage.load(kAcquire) == kGone) collect_tracer();
}

Result tallied(const Result& pause) {
  const bool worked = pause.outcome == Outcome::kDone;
  tally.done += worked ? 1 : 0;
  tally.abandoned += !worked && pause.stood_still_ns != 0 ? 1 : 0;
  tally.stood_still_ns += pause.stood_still_ns;
  tally.longest_ns = max(tally.longest_ns, pause.stood_still_ns);
  return pause;
}

Result run_unbarred(Work work, void* context, int spared_thread, Millis patience) {
  if (tracer_id != 0) return {Outcome::kSlow, "a thread has yet to stop for the last pause", 0};
  const int process = process_id();
  const auto caller = static_cast<int>(call(SYS_gettid));
  const ThreadStatus status(process, caller);
  if (const char* obstacle = obstacle_to_tracing(status)) return {Outcome::kForbidden, obstacle, 0};
  if (!map_request()) return {Outcome::kForbidden, "there is no memory for a tracer", 0};

  request->scope = {process, caller, spared_thread, status.filter_count(), patience};
  request->work = work;
  request->context = context;
  request->verdict = {Outcome::kSlow, "the tracer was killed before its work"};
  request->is_working.set(false);
  request->hold.forget();
  request->stage.store(kUninvited, kRelease);
  // With no signal for its end, the program's own waits pass the tracer over.
  const long id = clone_task(CLONE_VM | CLONE_FILES | CLONE_UNTRACED | CLONE_CHILD_CLEARTID,
                             tracer_main, address_of(request), 0, &request->stage);
  if (failed(id)) return {Outcome::kForbidden, "no process could be started", 0};
  tracer_id = static_cast<int>(id);
  tracer_parent = process;
  invite_tracer(tracer_id);
  change_stage(kUninvited, kBusy);
  watch_tracer(patience);
  if (request->is_working.get()) {
    request->verdict = {Outcome::kCutShort, "the tracer was killed during its work"};
  }
  return tallied(
      {request->verdict.outcome, request->verdict.reason, request->hold.stood_still_ns()});
}

}  // namespace

Result run(Work work, void* context, int spared_thread, Millis patience) {
  tidy();
  const Result result = Bar::try_begin_pause()
                            ? run_unbarred(work, context, spared_thread, patience)
                            : Result{Outcome::kUnsafe, "a thread is in a call that bars pauses", 0};
  Bar::end_pause();
  return result;
}

int first_held_thread() { return request->hold.first_stopped_thread(); }

bool for_each_register(Callback<uint64_t> visit) { return request->hold.for_each_register(visit); }

void tidy() {
  if (tracer_id != 0 && tracer_parent != process_id()) tracer_id = 0;  // we are a forked child
  if (tracer_id == 0) return;
  int status = 0;
  const long result = call(SYS_wait4, tracer_id, &status, __WCLONE | WNOHANG | WUNTRACED, 0);
  if (result == 0) return;
  if (result > 0 && WIFSTOPPED(status)) {
    kill_tracer();
    collect_tracer();
  }
  tracer_id = 0;
}

#else

// arm64 forgets a thread's system call before it lets a tracer see the thread. An EINTR or a short
// count that a stop caused then looks just like one that a signal's handler is returning to.
Result run(Work /*work*/, void* /*context*/, int /*spared_thread*/, Millis /*patience*/) {
  return {Outcome::kForbidden, "calls cannot be resumed exactly on arm64", 0};
}

int first_held_thread() { return 0; }
bool for_each_register(Callback<uint64_t> /*visit*/) { return false; }

void tidy() {}

#endif

}  // namespace oakum::os::pause
