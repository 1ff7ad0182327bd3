// Child processes, and what the kernel says about this one.
#pragma once

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/types.h>
#include <unistd.h>

#include "support/harness.h"

namespace test {

// Also waits for children that send no SIGCHLD.
int wait_status_of(pid_t child);
inline bool succeeds(pid_t child) { return wait_status_of(child) == 0; }

template <typename Body>
pid_t start_child(Body body) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child != 0) return child;
  body();
  _exit(0);
}

inline pthread_t start_thread(void* (*body)(void*), void* argument = nullptr) {
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, body, argument) == 0);
  return thread;
}

// Lets one process or thread wait for another.
class Gate {
 public:
  Gate() { CHECK(pipe(ends_) == 0); }
  void open() const { CHECK(write(ends_[1], "", 1) == 1); }
  void await() const;

 private:
  int ends_[2] = {};
};

struct Outcome {
  int wait_status;
  char errors[2048];  // the start of its standard error
};

Outcome run_in_child(void (*body)());
void check_aborts(const char* message, void (*misuse)());
// Executes this program again, with one more environment variable unless `variable` is null.
Outcome run_scenario(const char* name, const char* variable = nullptr, const char* value = nullptr);

// A number from a file such as /proc/self/status.
uint64_t field_of(const char* path, const char* key, int base = 10);
inline uint64_t thread_count() { return field_of("/proc/self/status", "Threads:"); }
inline uint64_t anonymous_bytes() { return field_of("/proc/self/status", "RssAnon:") * kKiB; }

size_t mapping_count();
// One of the VmFlags in /proc/self/smaps.
bool mapping_has_flag(const void* address, const char* flag);
size_t count_matches(const char* glob_pattern);

// They lie 128 to 256 GiB above the program, or above 0 if it was not the lowest mapping.
inline bool is_sampled_object(const void* object) {
  const uintptr_t program = getauxval(AT_PHDR) >> 32 << 32;
  return (address_of(object) - program) >> 37 == 1 || address_of(object) >> 37 == 1;
}

enum class Backing : uint8_t { kOther, kSharedSpillFile, kPrivateSpillFile };
Backing backing_of(const void* address);

}  // namespace test
