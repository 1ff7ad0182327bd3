// Loses objects and hoards others, in one of three patterns named by its argument. It prints
// "ready" once the first is over, and ends after two minutes at the latest.
//   once    16 MiB of each, over four seconds
//   steady  loses 4 MB a second, 400 MB at most
//   misuse  as "once", then frees an object twice and goes on pointing to it
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

constexpr int kObjectBytes = 4096;
constexpr int kObjects = 4096;
constexpr int kObjectsPerTick = 10;
constexpr int kTickMicroseconds = 10000;
constexpr int kMisusedBytes = 8 << 20;

void* volatile last_lost;
void* volatile hoard[kObjects];
void* volatile dangling;

__attribute__((noipa)) void Lose() {
  last_lost = std::memset(std::malloc(kObjectBytes), 1, kObjectBytes);
}

__attribute__((noipa)) void Hoard(int index) {
  hoard[index] = std::memset(std::malloc(kObjectBytes), 2, kObjectBytes);
}

__attribute__((noipa)) void Misuse() {
  dangling = std::malloc(kMisusedBytes);
  std::free(dangling);
  std::free(dangling);  // NOLINT(clang-analyzer-unix.Malloc): on purpose
}

int main(int, char** arguments) {
  const std::string pattern = arguments[1];
  alarm(120);
  for (int i = 0; i < (pattern == "steady" ? 25 * kObjects : kObjects); i++) {
    Lose();
    if (pattern != "steady") Hoard(i);
    if (i % kObjectsPerTick == 0) usleep(kTickMicroseconds);
  }
  if (pattern == "misuse") Misuse();
  std::puts("ready");
  std::fflush(stdout);
  for (;;) pause();
}
