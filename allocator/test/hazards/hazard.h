// What several of the tests in hazards/ need.
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "support/leak.h"
#include "support/process.h"

#define CHECK_CALL(call) CHECK_THAT((call) == 0, "%s: %s", #call, strerror(errno))

namespace test {

constexpr uid_t kNobody = 65534;
// Whole pages of any size.
constexpr size_t kPagesBytes = 64 * kKiB;

// As programs do that want aligned memory from plain malloc.
inline uint8_t* aligned_by_hand(uint8_t* object, size_t alignment = kPagesBytes) {
  return object + (alignment - address_of(object) % alignment);
}

inline uint8_t* watched_object(size_t bytes) {
  Leak leak(bytes);
  leak.grow_until_watched();
  return leak.newest();
}

inline uint8_t* watched_pages() { return aligned_by_hand(watched_object(3 * kPagesBytes)); }

inline void fork_once() {
  CHECK(succeeds(start_child([] {})));
}

template <typename Resource>
void set_limit(Resource resource, rlim_t most) {
  const rlimit limit{most, most};
  CHECK_CALL(setrlimit(resource, &limit));
}

inline void check_ends_silently(const Outcome& outcome) {
  CHECK_THAT(outcome.wait_status == 0 && outcome.errors[0] == 0, "wait status %#x, and it said: %s",
             outcome.wait_status, outcome.errors);
}

inline void check_child_can_rewrite(Leak& leak) {
  CHECK(succeeds(start_child([&] {
    leak.rewrite(7);
    CHECK(leak.is_intact());
  })));
  CHECK(leak.is_intact());
}

template <typename Visit>
void for_each_thread_status(Visit visit) {
  DIR* folder = opendir("/proc/self/task");
  while (const dirent* entry = readdir(folder)) {
    char path[300];
    snprintf(path, sizeof path, "/proc/self/task/%s/status", entry->d_name);
    if (entry->d_name[0] != '.') visit(path);
  }
  closedir(folder);
}

inline void check_no_thread_escapes_filters() {
  const uint64_t filters = field_of("/proc/self/status", "Seccomp_filters:");
  for_each_thread_status(
      [=](const char* path) { CHECK(field_of(path, "Seccomp_filters:") == filters); });
}

}  // namespace test
