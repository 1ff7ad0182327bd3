// Programs that the acceptance tests run. They depend only on libc and the C++ library, and know
// nothing of the allocator.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdio>

namespace workload {

// Ends the process without running exit handlers, since it may be a forked child.
inline void Check(bool holds, const char* claim) {
  if (!holds) {
    dprintf(STDERR_FILENO, "workload %d: not true that %s (errno %d)\n", getpid(), claim, errno);
    _exit(1);
  }
}

}  // namespace workload
