// Ways to spoil a scan of one's own process. Each says whether it came in time.
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "scan/verdict.h"
#include "support/process.h"
#include "support/scans.h"

namespace test {

// The letter that /proc shows, or 0 if the process has gone.
inline char state_of(pid_t process) {
  char text[256] = {};
  snprintf(text, sizeof text, "/proc/%d/stat", process);
  const int file = open(text, O_RDONLY | O_CLOEXEC);
  const bool exists = file >= 0 && read(file, text, sizeof text - 1) > 0;
  close(file);
  return exists ? strrchr(text, ')')[2] : '\0';
}

inline bool has_ended(pid_t process) { return state_of(process) == 0 || state_of(process) == 'Z'; }

// A marker that has just ended its work takes the signal too late.
inline bool signal_in_time(pid_t marker, int signal) {
  using oakum::scan::VerdictHeader;
  const int verdict = open_keepers_file("oakum-verdict", O_RDONLY);
  const bool was_sent = verdict >= 0 && kill(marker, signal) == 0;
  CHECK(!was_sent || eventually([=] { return has_ended(marker); }));
  VerdictHeader header{};
  const bool is_whole = pread(verdict, &header, sizeof header, 0) == sizeof header;
  close(verdict);
  return was_sent && (!is_whole || header.ending == oakum::scan::Ending::kUnfinished);
}

// Another process holds this one stopped, so that the keeper comes to the verdict only after
// `change`.
inline bool tamper(pid_t marker, void (*change)(int verdict, off_t bytes)) {
  const int verdict = open_keepers_file("oakum-verdict", O_RDWR);
  const bool was_in_time = succeeds(start_child([=] {
    kill(getppid(), SIGSTOP);
    CHECK(eventually([] { return state_of(getppid()) == 'T'; }));
    const bool is_in_time = verdict >= 0 && !has_ended(marker);
    struct stat about {};
    if (is_in_time && eventually([=] { return has_ended(marker); }) &&
        fstat(verdict, &about) == 0) {
      change(verdict, about.st_size);
    }
    kill(getppid(), SIGCONT);
    _exit(is_in_time ? 0 : 1);
  }));
  close(verdict);
  return was_in_time;
}

}  // namespace test
