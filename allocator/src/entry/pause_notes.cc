// Calls that are passed on unchanged, after noting what a pause or a scan needs to know of them.
#include "os/program_notes.h"

#include <time.h>

#include "entry/exports.h"
#include "runtimes/node.h"

namespace oakum::entry {
namespace {

constinit Next<int(clockid_t, timespec*)> next_clock_gettime("clock_gettime");

// A program need not keep what it has given to the kernel, so this does it, where a scan will look.
OAKUM_THREAD_LOCAL void* volatile signal_stack;

template <typename Wait>
int with_noted_deadline(const void* events, int timeout_ms, Wait wait) {
  if (timeout_ms <= 0) return wait();
  timespec now{};
  next_clock_gettime.get()(CLOCK_MONOTONIC, &now);  // libc's needs no system call
  const os::WaitNote note(events,
                          now.tv_sec * 1'000'000'000 + now.tv_nsec + timeout_ms * 1'000'000L);
  return wait();
}

}  // namespace

OAKUM_FORWARD(int, epoll_wait, int set, void* events, int count, int timeout_ms) {
  return with_noted_deadline(events, timeout_ms,
                             [=] { return next_epoll_wait.get()(set, events, count, timeout_ms); });
}

OAKUM_FORWARD(int, epoll_pwait, int set, void* events, int count, int timeout_ms,
              const void* mask) {
  const int ready = with_noted_deadline(events, timeout_ms, [=] {
    return next_epoll_pwait.get()(set, events, count, timeout_ms, mask);
  });
  // After a failure, the caller needs errno as it is.
  if (auto* hook = runtimes::after_event_wait.get(); hook != nullptr && ready >= 0) hook();
  return ready;
}

OAKUM_FORWARD(int, setsockopt, int socket, int level, int name, const void* value,
              socklen_t bytes) {
  os::note_socket_option(level, name);
  return next_setsockopt.get()(socket, level, name, value, bytes);
}

OAKUM_FORWARD(int, sigaltstack, void* const* stack, void* previous) {
  const int result = next_sigaltstack.get()(stack, previous);
  if (result == 0 && stack != nullptr) signal_stack = *stack;  // its first field is its base
  return result;
}

}  // namespace oakum::entry
