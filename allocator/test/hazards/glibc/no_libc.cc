#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>

#include "hazards/hazard.h"

using namespace test;

TEST(a_program_with_a_loader_but_no_libc_runs_untouched) {
  const Outcome outcome = run_in_child([] {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/../without_libc", dirname(program_invocation_name));
    execl(path, path, nullptr);
  });
  CHECK_THAT(WEXITSTATUS(outcome.wait_status) == 42 && outcome.errors[0] == 0,
             "wait status %#x, and it said: %s", outcome.wait_status, outcome.errors);
}
