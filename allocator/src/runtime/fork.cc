#include "runtime/fork.h"

#include <initializer_list>

#include "heap/arena.h"
#include "heap/heap_registry.h"
#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "heap/shared_spans.h"
#include "heap/shelf.h"
#include "heap/ward.h"
#include "os/report.h"
#include "runtime/disk.h"
#include "runtime/huge_pages.h"
#include "runtime/keeper.h"
#include "runtime/page_traits.h"
#include "runtime/privatize.h"
#include "runtime/quarantine.h"
#include "runtime/service.h"
#include "runtime/specimens.h"
#include "runtime/thread_state.h"
#include "sites/site_table.h"

namespace oakum::runtime {
namespace {

// Forks in progress on this thread that were left unprepared: nested in another, in a signal
// handler that interrupted a slow path, or in a process made behind our back.
OAKUM_THREAD_LOCAL uint32_t unprepared_forks;

// The handshake with the keeper. Release and acquire pass the locks and `stayed_shared` along.
enum Stage : uint8_t { kIdle, kKeeperHoldsLocks, kForked };
std::atomic<Stage> stage;
os::Bell stage_bell;
bool stayed_shared;

template <typename Visit>
void for_each_lock(Visit visit) {
  visit(sites::lock);
  for (heap::Pool* pool = sites::table::first_pool(); pool != nullptr; pool = pool->next_pool) {
    visit(pool->lock);
  }
  for (os::Lock* lock :
       {&heap::arena::lock, &huge_pages::lock, &heap::locked_heap::lock, &heap::registry::lock,
        &heap::shared_spans::lock, &heap::shelf::lock, &heap::ward::lock, &heap::page_heap::lock,
        &heap::page_map::lock, &heap::metadata::lock}) {
    visit(*lock);
  }
}

void enter_stage(Stage next) {
  stage.store(next, kRelease);
  stage_bell.ring();
}

void await_stage(Stage wanted) {
  stage_bell.wait_until([wanted] { return stage.load(kAcquire) == wanted; });
}

// The keeper does this part because only it has the spill file's descriptor.
void hold_still_for_fork(void*) {
  lock_allocator();
  stayed_shared = !privatize_for_fork();
  const bool shares_file = disk::file_bytes() != 0;
  if (shares_file) keeper::relatives().before_fork();
  enter_stage(kKeeperHoldsLocks);
  await_stage(kForked);
  unlock_allocator();
  keeper::relatives().after_fork();
}

// After privatize_for_fork(), with every lock held: lets go of what is still shared.
void leave_spill_file() {
  for (heap::Pool* pool = sites::table::first_pool(); pool != nullptr; pool = pool->next_pool) {
    pool->drop_shared_tail();
  }
  heap::arena::disown_lanes();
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
  if (os::locks_entered != 0 || !service::is_own_process()) {
    ++unprepared_forks;
    return;
  }
  ++os::locks_entered;
  service::lock.lock();
  if (!service::running()) return lock_allocator();
  service::post(hold_still_for_fork);
  await_stage(kKeeperHoldsLocks);
  if (stayed_shared) os::warn("out of mappings: part of the heap is read-only in the forked child");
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
  if (service::running() && stayed_shared) write_protect_shared_slices();
  leave_spill_file();
  page_traits::wipe_in_child();
  heap::registry::orphan_all_but(this_thread);
  service::forget_in_child();
  quarantine::forget_in_child();
  specimens::forget_in_child();
  unlock_allocator();
  specimens::make_room();
  leave_fork();
}

bool stop_service() {
  if (!service::running()) return true;
  service::post([](void*) {
    keeper::stop_scan();
    const bool had_disk = disk::started();
    disk::stop();
    lock_allocator();
    stayed_shared = !privatize_for_fork();
    if (!stayed_shared) {
      service::switches.get()->routing.set(false);
      leave_spill_file();
      heap::arena::refusing.set(true);
      service::stop_after_task();
    }
    unlock_allocator();
    if (stayed_shared && had_disk) disk::start(false);
  });
  service::wait_for_task();
  if (stayed_shared) return false;
  service::join();
  specimens::make_room();
  return true;
}

}  // namespace oakum::runtime
