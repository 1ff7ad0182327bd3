#include "service/fork.h"

#include <initializer_list>

#include "heap/heap_registry.h"
#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "heap/quarantine_bitmap.h"
#include "heap/shared_spans.h"
#include "heap/shelf.h"
#include "os/report.h"
#include "service/keeper.h"
#include "service/service.h"
#include "service/thread_state.h"
#include "sites/site_table.h"

namespace oakum {
namespace {

// Forks in progress on this thread that were left unprepared: nested in another, in a signal
// handler that interrupted a slow path, or in a process made behind our back.
OAKUM_THREAD_LOCAL uint32_t unprepared_forks;

// The handshake with the keeper. Release and acquire pass the locks and `failure` along.
enum Stage : uint8_t { kIdle, kKeeperHoldsLocks, kForked };
std::atomic<Stage> stage;
os::Event stage_event;
const char* failure;

// The order of locks. service::lock comes before them all, and a thread takes at most one pool's.
template <typename Visit>
void for_each_lock(Visit visit) {
  visit(sites::lock);
  for (heap::Pool* pool : sites::table::pools()) visit(pool->lock);
  for (const Feature* feature : features) {
    if (feature->lock != nullptr) visit(*feature->lock);
  }
  for (os::Lock* lock : {&heap::locked_heap::lock, &heap::registry::lock, &heap::shared_spans::lock,
                         &heap::shelf::lock, &heap::quarantined::lock, &heap::page_heap::lock,
                         &heap::page_map::lock, &heap::metadata::lock}) {
    visit(*lock);
  }
}

void enter_stage(Stage next) {
  stage.store(next, kRelease);
  stage_event.notify();
}

void await_stage(Stage wanted) {
  stage_event.wait_until([wanted] { return stage.load(kAcquire) == wanted; });
}

// The keeper does this part, because only it has the features' descriptors.
void hold_still_for_fork(void*) {
  lock_allocator();
  failure = nullptr;
  call_features(&Feature::before_fork, failure);
  enter_stage(kKeeperHoldsLocks);
  await_stage(kForked);
  call_features(&Feature::after_fork_in_parent);
  keeper::context().pressure.note_fork();
  unlock_allocator();
}

void end_keeper(void*) {
  call_features(&Feature::suspend);
  lock_allocator();
  failure = nullptr;
  call_features(&Feature::before_keeper_ends, failure);
  unlock_allocator();
  if (failure == nullptr) return service::stop_after_task();
  call_features(&Feature::resume, keeper::context());
}

void leave_fork() {
  service::lock.unlock();
  --os::locks_entered;
}

bool was_unprepared() {
  if (unprepared_forks == 0) return false;
  --unprepared_forks;
  return true;
}

}  // namespace

void lock_allocator() {
  for_each_lock([](os::Lock& lock) { lock.lock(); });
}

// sites::lock goes last, because it is what keeps the list of pools as it was.
void unlock_allocator() {
  for_each_lock([](os::Lock& lock) {
    if (&lock != &sites::lock) lock.unlock();
  });
  sites::lock.unlock();
}

void before_fork() {
  if (!service::may_be_used()) {
    ++unprepared_forks;
    return;
  }
  ++os::locks_entered;
  service::lock.lock();
  if (!service::running()) return lock_allocator();
  service::post(hold_still_for_fork);
  await_stage(kKeeperHoldsLocks);
  if (failure != nullptr) os::warn(failure);
}

void after_fork_in_parent() {
  if (was_unprepared()) return;
  if (service::running()) {
    enter_stage(kForked);
    service::wait_for_task();
  } else {
    unlock_allocator();
  }
  leave_fork();
}

void after_fork_in_child() {
  if (was_unprepared()) return;
  stage.store(kIdle, kRelaxed);
  heap::registry::orphan_all_but(this_thread);
  service::forget_in_child();
  call_features(&Feature::after_fork_in_child);
  unlock_allocator();
  heap::registry::empty_large_caches();
  service::return_idle_in_child();
  call_features(&Feature::without_keeper);
  leave_fork();
}

bool stop_service() {
  if (!service::run_on_keeper(end_keeper)) return true;
  if (failure != nullptr) return false;
  service::join();
  heap::registry::empty_large_caches();
  call_features(&Feature::without_keeper);
  return true;
}

}  // namespace oakum
