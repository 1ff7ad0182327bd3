#include "support/process.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

namespace test {
namespace {

// Stops at the first line for which `visit` returns true, and says whether there was one.
template <typename Visit>
bool find_line(const char* path, Visit visit) {
  FILE* file = fopen(path, "re");
  CHECK_THAT(file != nullptr, "%s: %s", path, strerror(errno));
  bool found = false;
  for (char line[4096]; !found && fgets(line, sizeof line, file) != nullptr;) found = visit(line);
  fclose(file);
  return found;
}

// Whether a line of /proc/self/maps is about the address.
bool covers(char* line, const void* address) {
  const uintptr_t start = strtoull(line, &line, 16);
  return *line == '-' && start <= address_of(address) &&
         address_of(address) < strtoull(line + 1, nullptr, 16);
}

// SPILL_AT_ONCE sets this target on purpose, and each program that it reaches warns of it.
void drop_expected_warnings(char* errors) {
  constexpr char kLine[] =
      "oakum: OAKUM_MEMORY_TARGET=\"1\" is under 1Mi; using it, but is a unit missing?\n";
  while (char* line = strstr(errors, kLine)) {
    const char* rest = line + strlen(kLine);
    memmove(line, rest, strlen(rest) + 1);
  }
}

template <typename Body>
Outcome capture(Body body) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const pid_t child = start_child([&] {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(ends[1], STDERR_FILENO);
    body();
  });
  close(ends[1]);
  Outcome outcome{};
  size_t filled = 0;
  while (const ssize_t bytes =
             read(ends[0], outcome.errors + filled, sizeof outcome.errors - 1 - filled)) {
    CHECK(bytes > 0);
    filled += bytes;
  }
  close(ends[0]);
  drop_expected_warnings(outcome.errors);
  outcome.wait_status = wait_status_of(child);
  return outcome;
}

}  // namespace

int wait_status_of(pid_t child) {
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, __WALL) == child);
  return status;
}

void Gate::await() const {
  char byte = 0;
  CHECK(read(ends_[0], &byte, 1) == 1);
}

Outcome run_in_child(void (*body)()) { return capture(body); }

void check_aborts(const char* message, void (*misuse)()) {
  const Outcome outcome = run_in_child(misuse);
  CHECK_THAT(WIFSIGNALED(outcome.wait_status) && WTERMSIG(outcome.wait_status) == SIGABRT &&
                 strstr(outcome.errors, message) != nullptr,
             "wait status %#x, and it said: %s", outcome.wait_status, outcome.errors);
}

Outcome run_scenario(const char* name, const char* variable, const char* value) {
  return capture([=] {
    if (variable != nullptr) setenv(variable, value, 1);
    CHECK(execl("/proc/self/exe", "scenario", name, nullptr) == 0);
  });
}

uint64_t field_of(const char* path, const char* key, int base) {
  uint64_t value = 0;
  const bool found = find_line(path, [&](const char* line) {
    if (strncmp(line, key, strlen(key)) != 0) return false;
    value = strtoull(line + strlen(key), nullptr, base);
    return true;
  });
  CHECK_THAT(found, "%s has no %s", path, key);
  return value;
}

size_t mapping_count() {
  size_t count = 0;
  find_line("/proc/thread-self/maps", [&](const char*) {
    ++count;
    return false;
  });
  return count;
}

bool mapping_has_flag(const void* address, const char* flag) {
  bool reached = false;
  bool has_flag = false;
  find_line("/proc/thread-self/smaps", [&](char* line) {
    reached |= covers(line, address);
    if (!reached || strstr(line, "VmFlags:") != line) return false;
    has_flag = strstr(line, flag) != nullptr;
    return true;
  });
  return has_flag;
}

size_t count_matches(const char* glob_pattern) {
  glob_t matches{};
  const size_t count = glob(glob_pattern, 0, nullptr, &matches) == 0 ? matches.gl_pathc : 0;
  globfree(&matches);
  return count;
}

Backing backing_of(const void* address) {
  const char* directory = getenv("OAKUM_SPILL_DIR");
  CHECK(directory != nullptr);
  Backing backing = Backing::kOther;
  find_line("/proc/thread-self/maps", [&](char* line) {
    if (!covers(line, address)) return false;
    if (strstr(line, directory) != nullptr) {
      backing =
          strchr(line, ' ')[4] == 's' ? Backing::kSharedSpillFile : Backing::kPrivateSpillFile;
    }
    return true;
  });
  return backing;
}

}  // namespace test
