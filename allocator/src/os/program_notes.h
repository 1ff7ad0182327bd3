// What a pause must know about the program and cannot ask the kernel. entry/ takes the notes.
#pragma once

#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "os/syscall.h"

namespace oakum::os {

// Each is set for good, before the call that makes it true.
struct Notes {
  Published<bool> sockets_have_limits;  // a timeout or a low-water mark
  Published<bool> named_own_tracer;
  Published<bool> installed_filter;
  Published<bool> shares_memory;
};
inline constinit Notes notes;

inline void note_clone(long flags) {
  // A child of vfork needs no note, since its parent cannot stop before it has let go.
  if ((flags & (CLONE_VM | CLONE_THREAD | CLONE_VFORK)) == CLONE_VM) notes.shares_memory.set(true);
}

inline void note_socket_option(int level, int name) {
  constexpr int kReceiveTimeout64 = 66;
  constexpr int kSendTimeout64 = 67;
  if (level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO || name == SO_RCVLOWAT ||
                              name == kReceiveTimeout64 || name == kSendTimeout64)) {
    notes.sockets_have_limits.set(true);
  }
}

inline void note_call(long number, long a, long b, long c) {
  if (number == SYS_clone) note_clone(a);
  if (number == SYS_setsockopt) note_socket_option(static_cast<int>(b), static_cast<int>(c));
  if (number == SYS_prctl && static_cast<int>(a) == PR_SET_PTRACER)
    notes.named_own_tracer.set(true);
}

// The kernel does not say how much of an interrupted epoll_wait's timeout is left. So the caller
// keeps this on its stack during the call, where a pause finds it by its seal.
class WaitNote {
 public:
  WaitNote(const void* events, uint64_t deadline_ns)
      : deadline_ns_(deadline_ns), seal_(seal_for(address_of(this), address_of(events))) {}
  ~WaitNote() { seal_ = 0; }
  WaitNote(const WaitNote&) = delete;
  WaitNote& operator=(const WaitNote&) = delete;

  // Searches a copy of the stack at `address`. 0 if the call with these `events` has no note.
  static uint64_t find_deadline_ns(const uint64_t* words, size_t count, uintptr_t address,
                                   uintptr_t events) {
    for (size_t index = 0; index + 1 < count; ++index) {
      if (words[index + 1] == seal_for(address + index * sizeof *words, events)) {
        return words[index];
      }
    }
    return 0;
  }

 private:
  static uint64_t seal_for(uintptr_t note, uintptr_t events) { return mix_bits(note) ^ events; }

  volatile uint64_t deadline_ns_;
  volatile uint64_t seal_;
};

}  // namespace oakum::os
