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

// -1 if there is none yet.
int open_segment(pid_t process);
// False if it is unwritten or torn.
bool read_snapshot(int file, off_t offset, uint8_t* bytes, size_t capacity);

// All zero until the first snapshot.
abi::Totals totals(pid_t process = getpid());

// Waits for a snapshot that was begun after this call.
abi::Totals next_totals();

abi::LifetimeClass lifetime_class(abi::Lifetime lifetime);

struct Survey {
  uint64_t sequence;  // 0 if the slot is unwritten or torn
  size_t count;
  abi::SiteLifetime sites[abi::kMaxSiteLifetimes];
};

// Valid until the next call.
const Survey& survey();

// By rename, as the agent does.
void replace_control_file(const void* content, size_t bytes);

}  // namespace test
