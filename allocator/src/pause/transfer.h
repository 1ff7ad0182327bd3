// A stop makes a blocking transfer return what it has moved so far. The thread is then sent on a
// detour that moves the rest and returns the sum. It needs no tracer for that, however long it
// takes.
#pragma once

#include <sys/user.h>

#include "os/proc_thread.h"

#if defined(__x86_64__)
namespace oakum::os::pause {

// For a thread stopped on its way out of `transfer`, with a positive result. If a stop may have cut
// that short, writes to the thread's stack, changes `registers` and returns true.
bool arrange_rest_of_transfer(const Thread& thread, const SystemCall& transfer,
                              user_regs_struct& registers);

}  // namespace oakum::os::pause
#endif
