// Starts /bin/true with each library preloaded in turn, and prints each one's median nanoseconds.
// Usage: spawn ROUNDS LIBRARY...   An empty name preloads nothing.
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

std::chrono::nanoseconds time_one_start(const std::string& library) {
  std::string program = "/bin/true";
  std::string preload = "LD_PRELOAD=" + library;
  char* const arguments[] = {program.data(), nullptr};
  char* const environment[] = {library.empty() ? nullptr : preload.data(), nullptr};
  const auto began = std::chrono::steady_clock::now();
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments, environment) != 0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    std::abort();
  }
  return std::chrono::steady_clock::now() - began;
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) return 2;
  const std::vector<std::string> libraries(arguments + 2, arguments + count);
  std::vector<std::vector<std::chrono::nanoseconds>> times(libraries.size());
  for (size_t round = std::strtoul(arguments[1], nullptr, 10); round != 0; --round) {
    for (size_t index = 0; index < libraries.size(); ++index) {
      time_one_start(libraries[index]);  // pays for what the last library's process left behind
      times[index].push_back(time_one_start(libraries[index]));
    }
  }
  for (auto& taken : times) {
    std::sort(taken.begin(), taken.end());
    std::printf("%ld\n", taken[taken.size() / 2].count());
  }
  return 0;
}
