#pragma once

#include "os/pause_thread.h"

namespace oakum::os::pause {

// Why the calling thread must not even try to start a tracer, or null.
const char* obstacle_to_tracing(const ThreadStatus& caller);

// For the same thread: whether seccomp lets it fork, even if it may not trace.
bool may_start_process();

// Under a filter, the first pause starts a process to see what the filter allows, and a few kill
// even at that. This is false unless there is a sign that ours does not.
bool new_process_is_surely_allowed();

// Under Yama a child may trace its parent only by invitation, which lapses when the child is gone.
void invite_tracer(int tracer);

}  // namespace oakum::os::pause
