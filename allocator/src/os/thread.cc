#include "os/thread.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <initializer_list>

#include "os/clone.h"
#include "os/lock.h"
#include "os/own_memory.h"

namespace oakum::os {

OAKUM_THREAD_LOCAL uint32_t locks_entered;

namespace {

constexpr size_t kGuardBytes = 64 * kKiB;
constexpr size_t kStackBytes = 192 * kKiB;

}  // namespace

bool RawThread::start(Body body) {
  // Room for our few thread-local words at their usual distance from the thread pointer, which
  // depends on how much thread-local data the program has.
  const auto distance =
      static_cast<intptr_t>(address_of(&locks_entered) - address_of(__builtin_thread_pointer()));
  const size_t tls_side = round_up(max(distance, -distance), 64 * kKiB) + 64 * kKiB;
  const size_t total = kGuardBytes + kStackBytes + 2 * tls_side;
  if (stack_ == 0) {
    stack_ = own_memory::map(total);
    if (stack_ == 0) return false;
    call(SYS_mprotect, stack_, kGuardBytes, PROT_NONE);
  }
  const uintptr_t stack_top = stack_ + kGuardBytes + kStackBytes;
  const uintptr_t thread_pointer = stack_top + tls_side;
  *pointer_to<uintptr_t>(thread_pointer) = thread_pointer;  // x86-64 reads it from here

  const BlockedSignals blocked;
  const long id = clone_task(kThreadFlags, body, stack_top, thread_pointer, &unused_id_);
  id_ = failed(id) ? 0 : static_cast<int>(id);
  return started();
}

void RawThread::join() {
  const timespec pause{0, 100'000};
  while (started() && call(SYS_tgkill, process_id(), id_, 0) != -ESRCH) {
    call(SYS_nanosleep, &pause, 0);
  }
  id_ = 0;
}

void name_this_thread(const char* name) { call(SYS_prctl, PR_SET_NAME, name); }

void close_all_but(int one, int other) {
  int first = 3;
  for (const int kept : {min(one, other), max(one, other)}) {
    if (kept > first) call(kCloseRange, first, kept - 1, 0);
    first = max(first, kept + 1);
  }
  call(kCloseRange, first, ~0U, 0);
}

long leave_descriptor_table() {
  if (const long result = call(kCloseRange, 0, ~0U, kCloseRangeUnshare)) return result;
  // Occupy 0 to 2, so that a message for standard error can never land in the spill file.
  for (int number = 0; number <= 2; ++number) {
    if (call(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC) != number) return -EMFILE;
  }
  return 0;
}

}  // namespace oakum::os
