// What the allocator has to do differently for ThreadSanitizer to follow it. This takes the place
// of os/thread.cc, pause/pause.cc, spill/inline_calls.cc and entry/startup.cc.
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "entry/exports.h"
#include "os/lock.h"
#include "os/thread.h"
#include "pause/pause.h"
#include "spill/inline_calls.h"

namespace oakum {

Published<bool> entry::standing_aside;

OAKUM_THREAD_LOCAL uint32_t os::locks_entered;

// The sanitizer knows only the threads that libc starts.
bool os::RawThread::start(Body body) {
  const auto run = [](void* wanted) -> void* {
    reinterpret_cast<Body>(wanted)();
    return nullptr;
  };
  id_ = pthread_create(&stack_, nullptr, run, reinterpret_cast<void*>(body)) == 0 ? 1 : 0;
  return started();
}

void os::RawThread::join() {
  if (started()) pthread_join(stack_, nullptr);
  id_ = 0;
}

void os::name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

// Its reports need standard error.
long os::leave_descriptor_table() { return 0; }

// It cannot follow a task that borrows a thread's local words, so spans are shelved but not merged.
os::pause::Result os::pause::run(Work, void*, int, Millis) {
  return {Outcome::kForbidden, "under ThreadSanitizer", 0};
}
void os::pause::tidy() {}
int os::pause::first_held_thread() { return 0; }
bool os::pause::for_each_register(Callback<uint64_t>) { return false; }
void os::close_all_but(int, int) {}

// The sanitizer's own system calls would rule spilling out.
inline_calls::Findings inline_calls::search(const sites::ModuleTable&, const os::File&) {
  return {};
}

}  // namespace oakum

// The watched heap goes below the address of AT_RANDOM, so this puts it where the sanitizer has
// left room for programs.
extern "C" unsigned long __real_getauxval(unsigned long type);
extern "C" unsigned long __wrap_getauxval(unsigned long type) {
  static void* const low = mmap(oakum::pointer_to(256 * oakum::kGiB), 1, PROT_READ,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  return type == AT_RANDOM ? oakum::address_of(low) : __real_getauxval(type);
}
