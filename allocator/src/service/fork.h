// Keeps the heap whole, and its shared pages apart, across the calls that split a process.
#pragma once

#include "base/basics.h"

namespace oakum {

// In pthread_atfork's three roles. Signal-safe, but a handler that interrupted the allocator's slow
// paths gets a child that is only good for exec and _exit.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

// Every lock but the service's, in order.
void lock_allocator();
void unlock_allocator();

// Ends the service threads, for a call that needs a single-threaded process. They start again once
// the heap grows. The caller holds service::lock. False, and they go on, if the kernel would not
// make the watched heap private: with no keeper, the next fork would share it.
bool stop_service();

}  // namespace oakum
