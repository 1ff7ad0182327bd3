// To a thread in a system call, a stop looks like a signal. This decides which calls can bear that,
// and undoes what it did to them.
#pragma once

#include <sys/user.h>

#include "os/proc_thread.h"

#if defined(__x86_64__)
namespace oakum::os::pause {

enum class Look : uint8_t { kResumable, kNotResumable, kUnreadable };

// Does not disturb the thread, which may enter any call right afterwards.
Look look_at(const Thread& thread);

// The call, if any, that a stopped thread is returning from.
class StoppedCall {
 public:
  // As soon as the thread has stopped, so that it is fit to run even if its tracer is killed.
  void mend(const Thread& thread);

  // Just before it runs again. Takes the time that it stood still off its timeout.
  void catch_up(const Thread& thread);

  bool finishes_transfer() const { return remedy_ == Remedy::kFinishTransfer; }
  // A handler is about to run, which ends a transfer also when there is no pause.
  void leave_transfer_short(const Thread& thread);

 private:
  enum class Remedy : uint8_t { kNone, kMeetDeadline, kShortenTimeout, kFinishTransfer };

  void prepare_restart(const SystemCall& interrupted);

  user_regs_struct registers_;  // for kFinishTransfer, as they were before
  Remedy remedy_;
  uint64_t time_ns_;  // the deadline, or for kShortenTimeout when the thread stopped
};

}  // namespace oakum::os::pause
#endif
