// One of the program's threads, as the task that pauses it sees it through /proc.
#pragma once

#include "os/file.h"

namespace oakum::os {

// What a descriptor leads to, as far as it decides how a call on it ends at a signal.
enum class FileKind : uint8_t {
  kOther,
  kRegular,
  kPipe,
  kSocket,
  kTerminal,
  kGenerator,  // /dev/zero, /dev/urandom and the like
  kEpoll,
  kEvents,  // eventfd, timerfd, signalfd, inotify
};

// Signals, with bit 0 for number 1.
using SignalSet = uint64_t;

class ThreadStatus {
 public:
  ThreadStatus() : text_(read_file("/proc/thread-self/status", buffer_)) {}
  ThreadStatus(int process, int thread);
  ThreadStatus(const ThreadStatus&) = delete;
  ThreadStatus& operator=(const ThreadStatus&) = delete;

  bool is_complete() const { return text_.size() < sizeof buffer_; }
  // It has let go of the program's memory, though the kernel may still count it.
  bool has_ended() const { return text_.field("VmSize:").empty(); }
  bool is_io_worker() const { return name().starts_with("iou-"); }
  bool is_runnable() const { return text_.field("State:").trimmed().starts_with("R"); }
  bool is_traced() const { return number("TracerPid:") != 0; }
  uint64_t filter_count() const { return number("Seccomp_filters:"); }
  View name() const { return text_.field("Name:").trimmed(); }
  int parent() const { return static_cast<int>(number("PPid:")); }
  uint64_t id() const { return number("Pid:"); }

  SignalSet own_signals() const { return number("SigPnd:", 16); }
  SignalSet shared_signals() const { return number("ShdPnd:", 16); }
  bool would_handle(SignalSet signals) const {
    return (signals & number("SigCgt:", 16) & ~number("SigBlk:", 16)) != 0;
  }

 private:
  uint64_t number(View key, unsigned base = 10) const { return text_.field(key).take_number(base); }

  char buffer_[8192];
  View text_;
};

struct Thread {
  using ProcPath = Text<96>;

  int process;
  int id;

  ProcPath path(View name) const;
  FileKind kind_of(uint64_t descriptor) const;
  bool is_blocking(uint64_t descriptor) const;
  bool is_stream_socket(uint64_t descriptor) const;
};

struct SystemCall {
  long number;
  uint64_t arguments[6];
  uintptr_t stack;
};

// The program's memory, by way of the kernel, so that a bad address causes no signal. Each returns
// the number of bytes copied.
size_t copy_from_program(void* to, uintptr_t from, size_t bytes);
size_t copy_to_program(uintptr_t to, const void* from, size_t bytes);

}  // namespace oakum::os
