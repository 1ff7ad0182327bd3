// A pause holds no other process, and the kernel lets one write to a page while that is replaced.
// So writers and remappers take turns, by an advisory lock on the target's /proc/PID/mem.
#pragma once

#include <fcntl.h>
#include <sys/file.h>

#include "base/text.h"
#include "os/clock.h"

namespace oakum::os {

// False if the other side keeps it. A file that cannot be locked is in nobody's way.
inline bool lock_memory_file(long file, int kind, Millis patience) {
  const timespec moment{0, 100'000};
  for (Millis tries = 0; tries < 10 * patience; ++tries) {
    if (call(SYS_flock, file, kind | LOCK_NB) != -EWOULDBLOCK) return true;
    call(SYS_nanosleep, &moment, 0);
  }
  return false;
}

// Bounded, because the target may be frozen.
inline bool lock_for_remote_write(long file) {
  return lock_memory_file(file, LOCK_SH, 5 * kSecond);
}

class MemoryTurn {
 public:
  static MemoryTurn to_write(int process) { return {process, true}; }
  static MemoryTurn to_remap() { return {process_id(), false}; }

  // Closing would leave the lock with a child that was forked meanwhile.
  ~MemoryTurn() {
    if (failed(file_)) return;
    call(SYS_flock, file_, LOCK_UN);
    call(SYS_close, file_);
  }
  MemoryTurn(const MemoryTurn&) = delete;
  MemoryTurn& operator=(const MemoryTurn&) = delete;

  bool was_refused() const { return was_refused_; }

 private:
  static constexpr Millis kRemappersPatience = 10;

  MemoryTurn(int process, bool writes)
      : file_(call(SYS_openat, AT_FDCWD, (Text<40>() << "/proc/" << process << "/mem").c_str(),
                   O_RDONLY | O_CLOEXEC)),
        was_refused_(!failed(file_) &&
                     !(writes ? lock_for_remote_write(file_)
                              : lock_memory_file(file_, LOCK_EX, kRemappersPatience))) {}

  long file_;
  bool was_refused_;
};

}  // namespace oakum::os
