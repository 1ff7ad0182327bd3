// The library's two threads must not get in the way of what a program does to its own process.
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

constexpr uid_t kNobody = 65534;

bool no_thread_is_root() {
  glob_t threads{};
  CHECK(glob("/proc/self/task/*/status", 0, nullptr, &threads) == 0 && threads.gl_pathc == 3);
  bool none = true;
  for (size_t index = 0; index < threads.gl_pathc; ++index) {
    const char* status = threads.gl_pathv[index];
    none &= field_of(status, "Uid:") == kNobody && field_of(status, "Gid:") == kNobody &&
            field_of(status, "CapPrm:", 16) == 0 && field_of(status, "Groups:") == 0;
  }
  globfree(&threads);
  return none;
}

void drop_root_by(int (*change_user)()) {
  if (geteuid() != 0) skip("only root can drop root");
  const gid_t group = 1;
  CHECK(setgroups(1, &group) == 0);
  Leak leak(1000);
  leak.grow_until_watched();
  CHECK(setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && change_user() == 0);
  CHECK(no_thread_is_root());
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
}

}  // namespace

TEST_WITH(they_lose_root_with_setuid, SPILL_AT_ONCE) {
  drop_root_by([] { return setuid(kNobody); });
}

TEST_WITH(they_lose_root_with_setresuid, SPILL_AT_ONCE) {
  drop_root_by([] { return setresuid(kNobody, kNobody, kNobody); });
}

TEST_WITH(spilling_goes_on_after_the_program_closes_every_descriptor, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  for (int descriptor = STDERR_FILENO + 1; descriptor < 1024; ++descriptor) close(descriptor);
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
}

TEST(they_keep_none_of_the_programs_files_open) {
  int ends[2];
  CHECK(pipe2(ends, O_NONBLOCK) == 0);
  grow_heap();
  close(ends[1]);
  char byte = 0;
  CHECK(read(ends[0], &byte, 1) == 0);
}

TEST_WITH(a_process_that_has_spilled_can_enter_a_user_namespace, SPILL_AT_ONCE) {
  if (!succeeds(start_child([] { _exit(unshare(CLONE_NEWUSER)); }))) {
    skip("user namespaces are not allowed here");
  }
  Leak leak(1000);
  leak.grow_until_spilled();
  CHECK_THAT(unshare(CLONE_NEWUSER) == 0, "%s", strerror(errno));
  leak.rewrite(1);
  leak.grow_until_watched();
  next_totals();
  CHECK(leak.is_intact());
}

SCENARIO(end_main_thread_first) {
  static Leak leak(1000);
  leak.grow_until_watched();
  start_thread([](void*) -> void* {
    leak.grow_until_spilled();
    CHECK(leak.is_intact());
    fputs("outlived main", stderr);
    return nullptr;
  });
  pthread_exit(nullptr);
}

TEST_WITH(the_process_ends_with_its_last_thread_after_pthread_exit_from_main, SPILL_AT_ONCE) {
  const Outcome outcome = run_scenario("end_main_thread_first");
  CHECK_THAT(outcome.wait_status == 0 && strcmp(outcome.errors, "outlived main") == 0, "%#x: %s",
             outcome.wait_status, outcome.errors);
}
