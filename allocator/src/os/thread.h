#pragma once

#include <linux/sched.h>
#include <signal.h>

#include "os/syscall.h"

namespace oakum::os {

// Exactly glibc's, because filters that allow threads often allow no others.
constexpr long kThreadFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                              CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID |
                              CLONE_CHILD_CLEARTID;
constexpr long kCloseRange = 436;
constexpr int kCloseRangeUnshare = 2;

// Blocks all of this thread's signals for its scope, unless a filter forbids that.
struct BlockedSignals {
  ~BlockedSignals() {
    if (are_blocked) call(SYS_rt_sigprocmask, SIG_SETMASK, &before, 0, sizeof before);
  }

  static constexpr uint64_t kAll = ~uint64_t{0};
  uint64_t before = 0;
  const bool are_blocked = call(SYS_rt_sigprocmask, SIG_SETMASK, &kAll, &before, sizeof kAll) == 0;
};

// A thread that libc does not know about, with every signal blocked. pthread_create is no option:
// it takes libc's locks, which malloc's caller may hold; libc would wait for the thread in
// pthread_exit; and glibc aborts when setuid succeeds in one thread and fails in another.
class RawThread {
 public:
  using Body = void (*)();

  bool start(Body body);
  // Returns once the kernel no longer counts the thread as part of the process.
  void join();
  // In a forked child, where the thread does not exist but its stack can be used again.
  void forget() { id_ = 0; }
  bool started() const { return id_ != 0; }
  int id() const { return id_; }

 private:
  uintptr_t stack_ = 0;
  int id_ = 0;
  int unused_id_ = 0;  // for the kernel to write
};

void name_this_thread(const char* name);

// Gives this thread, and those that it starts, an empty descriptor table of their own. The program
// can then neither see our descriptors nor close them, and we can never write to one of its files.
// Returns 0 or -errno.
long leave_descriptor_table();
// In a copy of that table. Either may be -1.
void close_all_but(int one, int other);

}  // namespace oakum::os
