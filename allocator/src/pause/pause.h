// Holds the program's threads still for a moment, so that it cannot tell. See docs/architecture.md.
#pragma once

#include "base/basics.h"
#include "base/callback.h"

namespace oakum::os::pause {

#if defined(__x86_64__)
constexpr bool kAreAvailable = true;
#else
constexpr bool kAreAvailable = false;
#endif

enum class Outcome : uint8_t {
  kDone,
  // The work was not begun:
  kForbidden,  // ptrace is not allowed, or a debugger has the process; ask again only rarely
  kUnsafe,     // a thread is in a call that could not be resumed exactly; often over in a moment
  kSlow,       // the threads did not stop in time
  // The work was begun, and ended at some instruction because its task was killed.
  kCutShort,
};

struct Result {
  Outcome outcome;
  const char* reason;       // a literal, which says why unless the work was done
  uint64_t stood_still_ns;  // from the first stop to the release; 0 if no thread was disturbed
};

// Runs in the task that holds the threads, so it can never go on once they do. That task has the
// caller's memory, descriptors and thread-local words, 128 KiB of stack, and a process id of its
// own. The work must take no lock, be short, and leave memory right for the program wherever it is
// cut off: copy first, switch with one system call, and let the caller keep the books afterwards.
using Work = void (*)(void* context);

// Stops every thread but the caller and `spared_thread` (or 0), waiting at most `patience` for
// them, and runs `work`. For one thread only, which has all signals blocked.
Result run(Work work, void* context, int spared_thread, Millis patience = 50);

template <typename Lambda>
Result run(Lambda work, int spared_thread) {
  return run([](void* context) { (*static_cast<Lambda*>(context))(); }, &work, spared_thread);
}

// Of all pauses. It belongs to the thread that makes them.
struct Tally {
  uint64_t done;
  uint64_t abandoned;  // after a thread had been disturbed
  uint64_t stood_still_ns;
  uint64_t longest_ns;
};
inline constinit Tally tally{};

// For the work: a thread that is held and has not ended, which is the main one if it can be.
int first_held_thread();
// For the work: visits each word in the held threads' registers that is not zero, those for vectors
// included. False if some could not be read.
bool for_each_register(Callback<uint64_t> visit);

// After kSlow the task stays until the last thread has answered. Call this now and then, from the
// same thread, to collect it. It makes no system call when there is none.
void tidy();

}  // namespace oakum::os::pause
