#include "support/scans.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support/harness.h"

namespace test {
namespace {

// Empty if it cannot be read.
struct FileStart {
  explicit FileStart(const char* path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    if (read(file, text, sizeof text - 1) < 0) text[0] = '\0';
    close(file);
  }
  char text[256] = {};
};

bool has_name(long task, const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%ld/comm", task);
  const FileStart comm(path);
  return strncmp(comm.text, name, strlen(name)) == 0 && comm.text[strlen(name)] == '\n';
}

long keeper_id() {
  static long found;
  if (found != 0 && has_name(found, abi::kKeeperThreadName)) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%ld", found);
    if (access(path, F_OK) == 0) return found;
  }
  found = 0;
  glob_t tasks{};
  glob("/proc/self/task/*", 0, nullptr, &tasks);
  for (size_t index = 0; index < tasks.gl_pathc; ++index) {
    const long id = strtol(strrchr(tasks.gl_pathv[index], '/') + 1, nullptr, 10);
    if (has_name(id, abi::kKeeperThreadName)) found = id;
  }
  globfree(&tasks);
  return found;
}

}  // namespace

uint64_t request_scan(uint32_t flags) {
  static uint64_t last_id;
  const abi::ScanRequest request{abi::kScanRequestMagic, ++last_id, flags, 0};
  int segment = -1;
  CHECK(eventually(
      [&] { return (segment = open_keepers_file(abi::kSegmentSuffix, O_WRONLY)) >= 0; }));
  CHECK(pwrite(segment, &request, sizeof request, abi::kScanRequestOffset) == sizeof request);
  close(segment);
  return request.id;
}

abi::Totals await_answer(uint64_t request) {
  abi::Totals answer{};
  CHECK(eventually([&] { return (answer = totals()).answered_request >= request; }));
  return answer;
}

abi::Totals try_scan(uint32_t flags) {
  abi::Totals answer{};
  eventually([&] {
    answer = await_answer(request_scan(flags));
    return answer.scan_state != abi::ScanState::kPauseSlow &&
           answer.scan_state != abi::ScanState::kPauseUnsafe;
  });
  return answer;
}

abi::Totals scan(uint32_t flags) {
  const abi::Totals answer = try_scan(flags);
  CHECK_THAT(answer.scan_state == abi::ScanState::kDone, "the scan ended in state %u",
             static_cast<unsigned>(answer.scan_state));
  return answer;
}

pid_t find_marker() {
  char path[64];
  snprintf(path, sizeof path, "/proc/self/task/%ld/children", keeper_id());
  FileStart children(path);
  long child = 0;
  for (char* rest = children.text; (child = strtol(rest, &rest, 10)) != 0;) {
    if (has_name(child, abi::kMarkerName)) break;
  }
  return static_cast<pid_t>(child);
}

int open_keepers_file(const char* part, int flags, bool (*is_wanted)(int file)) {
  for (int number = 3; number < 64; ++number) {
    char link[64];
    char target[1024] = {};
    snprintf(link, sizeof link, "/proc/self/task/%ld/fd/%d", keeper_id(), number);
    if (readlink(link, target, sizeof target - 1) < 0 || strstr(target, part) == nullptr) continue;
    const int file = open(link, flags | O_CLOEXEC);
    if (file < 0) continue;
    if (is_wanted == nullptr || is_wanted(file)) return file;
    close(file);
  }
  return -1;
}

void run_apart(void (*body)(void*), void* argument) {
  constexpr size_t kStackBytes = kMiB;
  struct Call {
    void (*body)(void*);
    void* argument;
  } call{body, argument};
  void* stack =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_attr_t attributes;
  pthread_t thread{};
  const auto start = [](void* given) -> void* {
    static_cast<Call*>(given)->body(static_cast<Call*>(given)->argument);
    return nullptr;
  };
  CHECK(stack != MAP_FAILED && pthread_attr_init(&attributes) == 0 &&
        pthread_attr_setstack(&attributes, stack, kStackBytes) == 0 &&
        pthread_create(&thread, &attributes, start, &call) == 0 &&
        pthread_join(thread, nullptr) == 0);
  pthread_attr_destroy(&attributes);
  munmap(stack, kStackBytes);
}

}  // namespace test
