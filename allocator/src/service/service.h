// Starts, stops and talks to the keeper thread, which does everything that is not on a caller's
// path.
#pragma once

#include "os/lock.h"
#include "os/sandbox.h"
#include "os/thread.h"

namespace oakum::service {

constexpr size_t kStartAfterGrowthBytes = kEager ? 256 * kKiB : 4 * kMiB;

// The keeper is woken each time that a heap has taken this much more.
constexpr size_t kKeeperStrideBytes = 2 * kMiB;

extern os::Event keeper_event;  // wakes it
// For whatever can wait on the disk. The keeper starts and ends it.
extern os::RawThread worker_thread;
inline uint64_t thread_count() { return worker_thread.started() ? 2 : 1; }

// Held to start or stop the keeper, to give it a task, and across a fork.
extern os::Lock lock;

// Written by the keeper. It is in a page that the kernel wipes in any forked child, even one that
// was made behind our back, so that such a child allocates nothing in its parent's file.
struct Switches {
  Published<bool> has_keeper;
  Published<bool> sampling;
  Published<bool> routing;
  Published<bool> heap_is_surging;
  Published<bool> near_target;              // the footprint is about to pass it
  Published<size_t> paced_from_heap_bytes;  // growth past this waits for adoption; 0 for none
  Published<bool> out_of_mappings;          // the process has too many for us to add more
  Published<uint64_t> patient_heap_bytes;
  // A copy of this size could reach the cgroup's limit; 0 with none. The next is from a thread that
  // is waiting to make one, and counts as in use.
  Published<size_t> risky_copy_bytes;
  Published<size_t> awaited_copy_bytes;
};
extern Published<Switches*> switches;

// Set for good by mlockall.
extern Published<bool> memory_is_locked;
// Set for good once the program has shown that it may have the kernel pin a buffer for I/O.
extern Published<bool> memory_may_be_pinned;
// Likewise, once pages may stay pinned while all of its threads stand still.
extern Published<bool> memory_may_stay_pinned;
// It has mapped a file shared, which may be a device, since the mappings were last looked at.
extern std::atomic<bool> has_new_shared_mapping;

inline void note_asynchronous_io() {
  memory_may_be_pinned.set(true);
  memory_may_stay_pinned.set(true);
}

// What seccomp leaves to the keeper. Written under the lock.
extern Published<os::sandbox::Freedom> freedom;

// Until this is called, in each process, the keeper never starts.
void enable();
bool is_enabled();

// False in a child of vfork or of a raw clone, which must leave the service alone.
bool is_own_process();

// Nor may a signal handler that has interrupted the allocator take the lock.
inline bool may_be_used() { return os::locks_entered == 0 && is_own_process(); }

// The keeper is woken once the fast heap is this large. Only a hint, so any thread may set it.
extern Published<size_t> wake_at_heap_bytes;

// See sites::widen_for_debt(). Also only a hint.
extern Published<uint32_t> sampling_debt;

// The fast heap has grown or shrunk. Starts the keeper once there is enough to look after.
void notice_heap_change();
// For the keeper, which has no standard error. The next thread to grow the heap prints the literal.
void warn_soon(const char* message);

// The rest need the lock.
bool running();
bool start();
// Waits for a keeper that was given a task which calls stop_after_task().
void join();
void forget_in_child();
// Once the heap is unlocked again.
void return_idle_in_child();

// Has the keeper run `task` between two of its rounds.
using Task = void (*)(void* context);
void post(Task task, void* context = nullptr);
void wait_for_task();
// Both of those. False if there is no keeper.
bool run_on_keeper(Task task, void* context = nullptr);

// For the keeper.
void serve_task();
void stop_after_task();
bool should_stop();

size_t fast_heap_bytes();

}  // namespace oakum::service
