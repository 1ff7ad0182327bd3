// Folds the chunks on standard input as every writer does, with a table of as many intervals as its
// argument says. It prints the width of an interval, kSites sites, and then the intervals.
#include <stdio.h>
#include <stdlib.h>

#include <vector>

#include "abi/usage_fold.h"

using namespace oakum::abi;

constexpr size_t kSites = 8;

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto capacity = static_cast<uint32_t>(strtoul(argv[1], nullptr, 10));
  const size_t words = UsageIntervals::memory_bytes(capacity) / sizeof(uint64_t);
  std::vector<uint64_t> memory(2 * words);
  UsageIntervals dead(memory.data(), capacity);
  UsageIntervals all(memory.data() + words, capacity);
  std::vector<UsageSite> sites(kSites);
  std::vector<UsageChunk> live;
  for (UsageChunk chunk; fread(&chunk, sizeof chunk, 1, stdin) == 1;) {
    fold(sites.at(chunk.site), chunk);
    if ((chunk.flags & kChunkFreed) != 0) {
      dead.fold(chunk);
    } else {
      live.push_back(chunk);
    }
  }
  for (int snapshot = 0; snapshot < 2; ++snapshot) {
    all.copy_from(dead);
    for (const UsageChunk& chunk : live) all.fold(chunk);
  }
  const uint64_t width = all.interval_ns();
  fwrite(&width, sizeof width, 1, stdout);
  fwrite(sites.data(), sizeof(UsageSite), kSites, stdout);
  fwrite(all.records(), sizeof(UsageInterval), all.count(), stdout);
}
