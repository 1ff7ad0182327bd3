#include "os/report.h"

#include <signal.h>
#include <stdlib.h>

#include "os/program_notes.h"

namespace oakum::os {
namespace {

long write_line(View message) {
  Text<512> line;
  line << "oakum: " << message.first(480) << "\n";
  return call(SYS_write, 2, line.c_str(), line.view().size());
}

constexpr uint64_t signal_bit(int signal) { return uint64_t{1} << (signal - 1); }

}  // namespace

// A write to a broken pipe, or past the file size limit, raises a signal that would kill.
void warn(View message) {
  const uint64_t fatal = signal_bit(SIGPIPE) | signal_bit(SIGXFSZ);
  uint64_t mask = 0;
  if (call(SYS_rt_sigprocmask, SIG_BLOCK, &fatal, &mask, sizeof mask) != 0) {
    // A program that sandboxes itself may well have set that limit too.
    if (!notes.installed_filter.get()) write_line(message);
    return;
  }
  const long result = write_line(message);
  const uint64_t raised = result == -EPIPE   ? signal_bit(SIGPIPE)
                          : result == -EFBIG ? signal_bit(SIGXFSZ)
                                             : 0;
  const timespec now{};
  // If a filter forbids taking it back, it stays blocked.
  if (raised != 0 && call(SYS_rt_sigtimedwait, &raised, 0, &now, sizeof raised) == -EPERM) {
    mask |= raised;
  }
  call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}

void die(View message) {
  write_line(message);
  abort();
}

}  // namespace oakum::os
