// For the tracer and the marker: processes that are children of the program, and must not show.
#pragma once

#include <signal.h>
#include <sys/prctl.h>

#include "os/syscall.h"

namespace oakum::os::helper_process {

// From its fork until it has been collected.
inline constinit Published<bool> marker_exists;

inline void set_handler(int signal, void (*handler)(int)) {
  constexpr uint64_t kHasRestorer = 0x0400'0000;  // required, though the handler never returns
  const struct {
    void (*handler)(int);
    uint64_t flags;
    void (*restorer)(int);
    uint64_t mask;
  } action{handler, kHasRestorer, handler, ~uint64_t{0}};
  call(SYS_rt_sigaction, signal, &action, 0, sizeof action.mask);
}

// With status 0: whoever adopts a helper may take any other end for a crash, as PostgreSQL does.
inline void exit_at(int signal) {
  set_handler(signal, [](int) { call(SYS_exit, 0); });
  const uint64_t wanted = uint64_t{1} << (signal - 1);
  call(SYS_rt_sigprocmask, SIG_UNBLOCK, &wanted, 0, sizeof wanted);
}

// A helper is born with all signals blocked, so none of the program's handlers can run in it. From
// here on it ends with the thread that is its parent, which may have gone already.
inline void begin(const char* name) {
  constexpr int kParentHasGone = 64;  // the last real-time signal
  call(SYS_prctl, PR_SET_NAME, name);
  call(SYS_setpgid, 0, 0);  // out of reach of job control
  exit_at(kParentHasGone);
  call(SYS_prctl, PR_SET_PDEATHSIG, kParentHasGone);
}

}  // namespace oakum::os::helper_process
