// Node: its JavaScript heap, and the JavaScript callers of malloc.
#pragma once

#include "base/basics.h"

namespace oakum::runtimes {

bool attach_node();

// Null in other programs. An event loop that has just waited holds no lock, and runs no script.
inline constinit Published<void (*)()> after_event_wait;

}  // namespace oakum::runtimes
