// Forks without libc as soon as it is loaded. The child writes to what the program has named.
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/syscall.h"

__attribute__((constructor)) static void write_in_a_child() {
  const char* address = getenv("OBJECT");
  if (address == nullptr) abort();
  auto* object = oakum::pointer_to<volatile char>(strtoul(address, nullptr, 10));
  const long child = oakum::os::raw_call(SYS_clone, SIGCHLD);
  if (child == 0) {
    *object = 0;
    _exit(0);
  }
  waitpid(static_cast<pid_t>(child), nullptr, 0);
}
