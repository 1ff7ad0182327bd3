#pragma once

#include "base/text.h"

namespace oakum::os {

// The kernel keeps credentials per thread, and libc does not update threads that it does not know.
// So the service threads watch the main thread, and give up what it has given up for good.
struct Credentials {
  uint32_t user;
  uint32_t group;
  uint64_t capabilities;

  // From /proc/PID/status. The user is root while any of the thread's user ids is.
  static Credentials from_status(View status);
  static Credentials of_this_thread();

  bool exceed(const Credentials& other) const {
    return (user == 0 && other.user != 0) || (capabilities & ~other.capabilities) != 0;
  }
};

void lower_this_thread_to(const Credentials& wanted);

}  // namespace oakum::os
