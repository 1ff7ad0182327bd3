// A process may be killed or stopped at any moment: in a fork, a write-back or a snapshot.
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "hazards/hazard.h"
#include "support/random.h"
#include "support/stats.h"

using namespace test;

namespace {

// The children outlive the kill, and then need the dead process's file.
[[noreturn]] void leak_and_fork_until_killed(const Gate& started) {
  Leak leak(1000);
  leak.grow_until_watched();
  started.open();
  const pid_t self = getpid();
  for (uint8_t round = 0; round < 12; ++round) {
    leak.grow(256 * kKiB);
    if (round % 4 == 3) leak.rewrite(round);
    start_child([&] {
      while (getppid() == self) sleep_ms(20);
      CHECK(leak.is_intact());
    });
    sleep_ms(size_t{round} * 2);
  }
  for (;;) pause();
}

}  // namespace

TEST_WITH(a_kill_leaves_whole_children_and_no_file_and_frees_the_spill_limit,
          SPILL_AT_ONCE " OAKUM_SPILL_LIMIT=48Mi") {
  CHECK_CALL(prctl(PR_SET_CHILD_SUBREAPER, 1));
  Random random = Random::seeded();
  // Together they take several times the limit.
  for (int round = 0; round < 16; ++round) {
    const Gate started;
    const pid_t victim = start_child([&] { leak_and_fork_until_killed(started); });
    started.await();
    usleep(random.below(200'000));
    kill(victim, SIGKILL);
    CHECK(WTERMSIG(wait_status_of(victim)) == SIGKILL);
    for (int status = 0; wait(&status) > 0;)
      CHECK_THAT(status == 0, "a child ended with %#x", status);
    CHECK_THAT(totals(victim).uptime_ms != 0, "no whole snapshot is left");
  }
  CHECK_CALL(rmdir(getenv("OAKUM_SPILL_DIR")));
}

TEST_WITH(being_stopped_and_continued_loses_nothing, SPILL_AT_ONCE) {
  Random random = Random::seeded();
  const pid_t child = start_child([] {
    Leak leak(1000);
    for (uint8_t round = 1; round <= 2; ++round) {
      leak.grow_until_spilled();
      check_child_can_rewrite(leak);
      leak.rewrite(round);
    }
  });
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    kill(child, SIGSTOP);
    usleep(random.below(random.one_in(50) ? 300'000 : 2000));
    kill(child, SIGCONT);
    usleep(random.below(10'000));
  }
  CHECK(status == 0);
}
