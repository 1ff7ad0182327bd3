#include "os/proc_thread.h"

#include <linux/major.h>
#include <sys/stat.h>

#include "os/memory.h"

namespace oakum::os {
namespace {

Thread::ProcPath descriptor_path(const Thread& thread, View folder, uint64_t descriptor) {
  // The kernel ignores the upper half of the register.
  return thread.path(folder) << static_cast<uint32_t>(descriptor);
}

FileKind kind_of_device(uint64_t device) {
  const uint64_t major_number = device >> 8 & 0xfff;
  if (major_number == MEM_MAJOR)
    return (device & 0xff) <= 9 ? FileKind::kGenerator : FileKind::kOther;
  const bool is_terminal = major_number == TTY_MAJOR || major_number == TTYAUX_MAJOR ||
                           major_number == UNIX98_PTY_SLAVE_MAJOR;
  return is_terminal ? FileKind::kTerminal : FileKind::kOther;
}

// Through a pipe, so that a bad address ends the copy and not the tracer. The default seccomp
// profile of containerd 1.6 allows ptrace, but not process_vm_readv.
size_t copy_by_kernel(uintptr_t to, uintptr_t from, size_t bytes) {
  int ends[2] = {};
  if (call(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK) != 0) return 0;
  size_t copied = 0;
  while (copied < bytes) {
    const uintptr_t source = from + copied;
    const auto piece =
        static_cast<long>(min(bytes - copied, kSmallestPageBytes - source % kSmallestPageBytes));
    if (call(SYS_write, ends[1], source, piece) != piece ||
        call(SYS_read, ends[0], to + copied, piece) != piece) {
      break;
    }
    copied += piece;
  }
  for (const int end : ends) call(SYS_close, end);
  return copied;
}

}  // namespace

ThreadStatus::ThreadStatus(int process, int thread)
    : text_(read_file(Thread{process, thread}.path("status").c_str(), buffer_)) {}

Thread::ProcPath Thread::path(View name) const {
  return ProcPath() << "/proc/" << process << "/task/" << id << "/" << name;
}

FileKind Thread::kind_of(uint64_t descriptor) const {
  const ProcPath link = descriptor_path(*this, "fd/", descriptor);
  char buffer[32] = {};
  const View target(buffer,
                    max(call(SYS_readlinkat, AT_FDCWD, link.c_str(), buffer, sizeof buffer), 0L));
  if (target.starts_with("pipe:")) return FileKind::kPipe;
  if (target.starts_with("socket:")) return FileKind::kSocket;
  if (target == "anon_inode:[eventpoll]") return FileKind::kEpoll;
  if (target == "anon_inode:[eventfd]" || target == "anon_inode:[timerfd]" ||
      target == "anon_inode:[signalfd]" || target == "anon_inode:inotify") {
    return FileKind::kEvents;
  }
  struct stat facts {};
  if (target[0] != '/' || call(SYS_newfstatat, AT_FDCWD, link.c_str(), &facts, 0) != 0) {
    return FileKind::kOther;
  }
  if (S_ISREG(facts.st_mode)) return FileKind::kRegular;
  if (S_ISFIFO(facts.st_mode)) return FileKind::kPipe;
  return S_ISCHR(facts.st_mode) ? kind_of_device(facts.st_rdev) : FileKind::kOther;
}

bool Thread::is_blocking(uint64_t descriptor) const {
  char buffer[128] = {};
  View flags =
      read_file(descriptor_path(*this, "fdinfo/", descriptor).c_str(), buffer).field("flags:");
  return !flags.empty() && (flags.take_number(8) & O_NONBLOCK) == 0;
}

bool Thread::is_stream_socket(uint64_t descriptor) const {
  char name[32] = {};
  call(SYS_getxattr, descriptor_path(*this, "fd/", descriptor).c_str(), "system.sockprotoname",
       name, sizeof name - 1);
  const View protocol(name);
  return protocol.starts_with("TCP") || protocol.starts_with("MPTCP") || protocol == "UNIX-STREAM";
}

size_t copy_from_program(void* to, uintptr_t from, size_t bytes) {
  return copy_by_kernel(address_of(to), from, bytes);
}

size_t copy_to_program(uintptr_t to, const void* from, size_t bytes) {
  return copy_by_kernel(to, address_of(from), bytes);
}

}  // namespace oakum::os
