// Reachability scans, as a program can ask for and watch its own.
#pragma once

#include "support/stats.h"

namespace test {

// Returns the request's id at once. The service threads must be running; see grow_heap().
uint64_t request_scan(uint32_t flags = 0);
abi::Totals await_answer(uint64_t request);

// Asks again if a busy machine made the pause fail.
abi::Totals try_scan(uint32_t flags = 0);
// The same, but the scan must succeed.
abi::Totals scan(uint32_t flags = 0);

// 0 while there is none.
pid_t find_marker();
// Opens a file that the keeper holds and whose name contains `part`, or returns -1.
int open_keepers_file(const char* part, int flags, bool (*is_wanted)(int file) = nullptr);

// Runs `body` on a thread whose stack is then unmapped, so that no copy of a pointer stays behind.
void run_apart(void (*body)(void*), void* argument = nullptr);
template <typename Body>
void run_apart(Body body) {
  run_apart([](void* wrapped) { (*static_cast<Body*>(wrapped))(); }, &body);
}

// An address in a form that no scan recognises, and back.
inline uintptr_t disguise(const void* pointer) { return ~reinterpret_cast<uintptr_t>(pointer); }
template <typename T = void>
T* reveal(uintptr_t disguised) {
  return reinterpret_cast<T*>(~disguised);
}

}  // namespace test
