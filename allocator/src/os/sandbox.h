// Learns what the program's seccomp filters allow, for the gate in os/syscall.h.
#pragma once

#include "os/syscall.h"

namespace oakum::os::sandbox {

// What the service threads can do.
enum class Freedom : uint8_t { kNone, kWatch, kFull };

// Under every filter that any thread is known to have, and under `next` if there is one.
Freedom freedom(const SeccompFilter* next = nullptr);

// The program's wish for a filter, or for strict mode.
struct Request {
  bool is_valid() const { return instructions != nullptr; }
  // From the call's result. One that finds a thread which cannot follow returns that thread's id.
  bool was_granted(long result) const {
    return result == 0 || (result > 0 && (flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0);
  }

  const sock_filter* instructions;
  size_t count;
  uint32_t flags;
};

// Not valid if the call is another, or only asks what seccomp can do.
Request request_in(long number, long a, long b, long c);

// Has the gate obey a filter from before the kernel does.
class Installation {
 public:
  explicit Installation(const Request& request);
  const SeccompFilter& filter() const { return *filter_; }

  void begin();
  void end(bool was_granted);

 private:
  SeccompFilter* filter_;
  bool for_all_threads_;
  SeccompFilter::Binds bound_before_ = SeccompFilter::Binds::kNobody;
  bool had_own_filter_ = false;
};

// Finds filters that were inherited, or installed without libc. Where that is known to be safe, a
// throw-away copy of the process tries our calls under them. Otherwise we keep to libc's own calls.
// For one thread at a time.
void learn_unseen_filters();

// When the library loads.
void note_launcher();
// In a forked child.
void note_fork();

}  // namespace oakum::os::sandbox
