// Usage: full_disk BYTES COMMAND...
//
// Runs the command on a disk that seems to hold only BYTES of each file: reserving space at or past
// that offset fails with ENOSPC. Filling a real disk would take a mount, and so privileges.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "check.h"

int main(int argc, char** argv) {
  using workload::Check;
  Check(argc >= 3, "there is a size and a command");
  const auto capacity = static_cast<uint32_t>(std::stoul(argv[1]));

  // The low halves of fallocate's arguments, on a little-endian machine.
  constexpr uint32_t kMode = offsetof(seccomp_data, args) + sizeof(uint64_t);
  constexpr uint32_t kOffset = kMode + sizeof(uint64_t);
  auto filter = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 5),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kMode),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, FALLOC_FL_PUNCH_HOLE, 3, 0),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kOffset),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, capacity, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSPC),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog program = {.len = filter.size(), .filter = filter.data()};
  Check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
        "the filter was installed");
  // As systemd does. The allocator starts no thread under a filter of unknown origin.
  setenv("SYSTEMD_EXEC_PID", std::to_string(getpid()).c_str(), 1);
  execv(argv[2], argv + 2);
  Check(false, "the command started");
}
