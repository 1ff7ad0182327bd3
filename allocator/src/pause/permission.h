#pragma once

#include "os/proc_thread.h"

namespace oakum::os::pause {

// Why the calling thread must not even try to start a tracer, or null.
const char* obstacle_to_tracing(const ThreadStatus& caller);

// For the same thread: whether seccomp lets it fork, even if it may not trace.
bool may_start_process();

// Under Yama a child may trace its parent only by invitation, which lapses when the child is gone.
void invite_tracer(int tracer);

}  // namespace oakum::os::pause
