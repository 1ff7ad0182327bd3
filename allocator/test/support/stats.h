// A process's stats, read from its segment in OAKUM_STATS_DIR.
#pragma once

#include <unistd.h>

#include "abi/segment.h"

namespace test {

namespace abi = oakum::abi;

struct StatsPath {
  explicit StatsPath(const char* name);
  char text[1024];
};

// All zero until the first snapshot.
abi::Totals totals(pid_t process = getpid());

// Waits for a snapshot that was begun after this call.
abi::Totals next_totals();

}  // namespace test
