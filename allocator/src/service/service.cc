#include "service/service.h"

#include "heap/huge_reserve.h"
#include "heap/large.h"
#include "heap/page_heap.h"
#include "os/memory.h"
#include "os/report.h"
#include "pause/bar.h"
#include "pause/helper_process.h"
#include "service/keeper.h"
#include "service/settings.h"
#include "sites/sampler.h"

namespace oakum::service {
namespace {

enum State : uint8_t { kDisabled, kDormant, kStarting, kRunning, kStopping, kImpossible };

Switches all_off;
os::RawThread keeper_thread;
Published<int> own_process_id;

// Release and acquire, because the keeper ends kStarting.
std::atomic<State> state;
long isolation_result;  // published by `state`
Published<size_t> dormant_heap_bytes;
Published<size_t> dormant_idle_bytes;
std::atomic<const char*> pending_warning;  // relaxed, as it is a literal

// Release and acquire pass on the context one way, and the task's effects the other.
std::atomic<Task> pending_task;
void* pending_context;
os::Event answer_event;

void become_dormant() {
  dormant_heap_bytes.set(fast_heap_bytes());
  dormant_idle_bytes.set(heap::page_heap::idle_bytes());
  heap::page_heap::set_spare_bytes(0);
  heap::huge_reserve::allow(false);
  switches.get()->has_keeper.set(false);
  switches.get()->sampling.set(false);
  switches.get()->routing.set(false);
  switches.get()->paced_from_heap_bytes.set(0);
  switches.get()->risky_copy_bytes.set(0);
  state.store(kDormant, kRelease);
}

void keeper_main() {
  isolation_result = os::leave_descriptor_table();
  const bool isolated = isolation_result == 0;
  switches.get()->has_keeper.set(isolated);
  if (isolated) keeper::prepare();
  state.store(isolated ? kRunning : kImpossible, kRelease);
  answer_event.notify();
  if (isolated) keeper::run();
}

bool map_switches() {
  if (switches.get() != &all_off) return true;
  const uintptr_t page = os::map_anonymous(sizeof(Switches));
  if (page == 0) return false;
  os::advise(page, os::page_bytes(), MADV_WIPEONFORK);
  switches.set(pointer_to<Switches>(page));
  return true;
}

void warn_of_lost_freedom() {
  using os::sandbox::Freedom;
  static Freedom warned_of = Freedom::kFull;
  if (freedom.get() >= warned_of) return;
  warned_of = freedom.get();
  if (warned_of == Freedom::kNone) {
    os::warn("a seccomp filter may forbid oakum's threads, so leaks are not found or spilled");
  } else if (settings.mode != abi::Mode::kObserve) {
    os::warn("a seccomp filter forbids calls that spilling needs, so leaks are only watched");
  }
}

}  // namespace

os::Event keeper_event;
os::RawThread worker_thread;
os::Lock lock;
Published<os::sandbox::Freedom> freedom{os::sandbox::Freedom::kFull};
constinit Published<Switches*> switches{&all_off};
constinit Published<size_t> wake_at_heap_bytes{~size_t{0}};
constinit Published<uint32_t> sampling_debt{sites::kDebtAtStart};
Published<bool> memory_is_locked;
Published<bool> memory_may_be_pinned;
Published<bool> memory_may_stay_pinned;
std::atomic<bool> has_new_shared_mapping;

size_t fast_heap_bytes() { return heap::page_heap::used_bytes() + heap::large::huge_bytes(); }

void enable() {
  own_process_id.set(os::process_id());
  os::sandbox::note_launcher();
  state.store(kDormant, kRelease);
}

bool is_own_process() {
  const int process = os::process_id();
  return process == own_process_id.get() || os::failed(process);  // a filter may forbid asking
}

bool is_enabled() { return state.load(kRelaxed) != kDisabled; }

void warn_soon(const char* message) { pending_warning.store(message, kRelaxed); }

void notice_heap_change() {
  if (pending_warning.load(kRelaxed) != nullptr) {
    if (const char* message = pending_warning.exchange(nullptr, kRelaxed)) os::warn(message);
  }
  if (OAKUM_LIKELY(state.load(kRelaxed) != kDormant)) return;
  if (fast_heap_bytes() < dormant_heap_bytes.get() + kStartAfterGrowthBytes &&
      heap::page_heap::idle_bytes() < dormant_idle_bytes.get() + kStartAfterGrowthBytes) {
    return;
  }
  if (!may_be_used()) return;
  const os::Guard guard(lock);
  start();
}

bool running() { return state.load(kAcquire) == kRunning; }

bool start() {
  if (state.load(kAcquire) != kDormant) return running();
  os::sandbox::learn_unseen_filters();
  freedom.set(os::sandbox::freedom());
  warn_of_lost_freedom();
  if (freedom.get() == os::sandbox::Freedom::kNone) {
    state.store(kImpossible, kRelease);
    return false;
  }
  state.store(kStarting, kRelease);
  if (!map_switches() || !keeper_thread.start(keeper_main)) {
    // Perhaps out of threads for now: try again when the heap has grown as much again.
    become_dormant();
    return false;
  }
  // Waiting costs about a millisecond once, and means that nothing leaks unsampled meanwhile.
  answer_event.wait_until([] { return state.load(kAcquire) != kStarting; });
  if (running()) return true;
  keeper_thread.join();
  if (isolation_result == -EMFILE) return false;  // a sandbox, which wants no files opened
  os::warn("close_range is not available (it needs Linux 5.9), so leaks are not found or spilled");
  return false;
}

void stop_after_task() { state.store(kStopping, kRelease); }

void join() {
  keeper_thread.join();
  become_dormant();
}

void forget_in_child() {
  own_process_id.set(os::process_id());
  os::sandbox::note_fork();
  os::pause::Bar::forget_in_child();
  os::helper_process::marker_exists.set(false);
  memory_is_locked.set(false);
  keeper_thread.forget();
  worker_thread.forget();
  pending_task.store(nullptr, kRelaxed);
  if (const State now = state.load(kRelaxed); now != kDisabled && now != kImpossible) {
    become_dormant();
  }
}

// The child may never get a keeper, and reusing such a page would cost it a copy.
void return_idle_in_child() {
  if (heap::page_heap::idle_bytes() < kStartAfterGrowthBytes) return;
  heap::page_heap::return_idle(true);
  dormant_idle_bytes.set(heap::page_heap::idle_bytes());
}

void post(Task task, void* context) {
  OAKUM_ASSERT(running());
  pending_context = context;
  pending_task.store(task, kRelease);
  keeper_event.notify();
}

void wait_for_task() {
  answer_event.wait_until([] { return pending_task.load(kAcquire) == nullptr; });
}

bool run_on_keeper(Task task, void* context) {
  if (!running()) return false;
  post(task, context);
  wait_for_task();
  return true;
}

void serve_task() {
  const Task task = pending_task.load(kAcquire);
  if (task == nullptr) return;
  task(pending_context);
  pending_task.store(nullptr, kRelease);
  answer_event.notify();
}

bool should_stop() { return state.load(kAcquire) == kStopping; }

}  // namespace oakum::service
