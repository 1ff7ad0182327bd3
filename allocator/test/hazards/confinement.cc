// Daemons and sandboxes take away descriptors, users, directories and namespaces.
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "hazards/hazard.h"
#include "support/stats.h"

using namespace test;

namespace {

void need_root() {
  if (geteuid() != 0) skip("only root can do this");
}

void need_namespaces(int flags) {
  if (!succeeds(start_child([=] { _exit(unshare(flags)); }))) {
    skip("these namespaces are not allowed here");
  }
}

void enter_empty_root() {
  const StatsPath root("empty");
  CHECK_CALL(mkdir(root.text, 0755));
  CHECK_CALL(chroot(root.text));
  CHECK_CALL(chdir("/"));
}

// The child may be unable to read its own stats, so its parent does.
void check_spills_after(void (*confine)()) {
  static volatile sig_atomic_t has_spilled;
  signal(SIGUSR1, [](int) { has_spilled = 1; });
  const Gate confined;
  const pid_t child = start_child([&] {
    Leak leak(1000);
    leak.grow_until_watched();
    confine();
    confined.open();
    for (; has_spilled == 0; sleep_ms(20)) leak.grow(64 * kKiB);
    check_child_can_rewrite(leak);
  });
  confined.await();
  uint64_t before = 0;
  CHECK(eventually([&] { return (before = totals(child).evicted_bytes_total) != 0; }));
  CHECK(eventually([&] { return totals(child).evicted_bytes_total >= before + 6 * kMiB; }));
  kill(child, SIGUSR1);
  CHECK(succeeds(child));
}

void check_has_spilled_and_can(int (*change)()) {
  CHECK(succeeds(start_child([=] {
    Leak leak(1000);
    leak.grow_until_spilled();
    CHECK_CALL(change());
    check_child_can_rewrite(leak);
    leak.grow_until_watched();
    CHECK(leak.is_intact());
  })));
}

void leak_a_while() {
  Leak leak(1000);
  grow_heap();
  leak.grow(8 * kMiB);
  check_child_can_rewrite(leak);
}

int own_mount_namespace() { return open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC); }

}  // namespace

TEST_WITH(files_that_take_the_numbers_of_closed_descriptors_are_never_written, SPILL_AT_ONCE) {
  const StatsPath path("the-programs-own");
  CHECK(succeeds(start_child([&] {
    Leak leak(1000);
    leak.grow_until_watched();
    for (int number = 0; number < 1024; ++number) close(number);
    for (int number = 0; number < 64; ++number) {
      CHECK(open(path.text, O_RDWR | O_CREAT, 0600) == number);
    }
    leak.grow_until_spilled();
    check_child_can_rewrite(leak);
  })));
  struct stat about {};
  CHECK(stat(path.text, &about) == 0 && about.st_size == 0);
}

TEST_WITH(spilling_goes_on_after_chroot, SPILL_AT_ONCE) {
  need_root();
  check_spills_after(enter_empty_root);
}

TEST_WITH(spilling_goes_on_after_chroot_and_a_change_of_user, SPILL_AT_ONCE) {
  need_root();
  check_spills_after([] {
    enter_empty_root();
    CHECK_CALL(setuid(kNobody));
  });
}

TEST_WITH(a_process_that_first_grows_in_an_empty_root_runs_silently, SPILL_AT_ONCE) {
  need_root();
  check_ends_silently(run_in_child([] {
    enter_empty_root();
    leak_a_while();
  }));
}

TEST_WITH(a_process_that_drops_root_before_it_grows_still_spills, SPILL_AT_ONCE) {
  need_root();
  CHECK_CALL(setuid(kNobody));
  Leak leak(1000);
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
}

TEST_WITH(root_can_be_taken_back_after_seteuid, SPILL_AT_ONCE) {
  need_root();
  Leak leak(1000);
  leak.grow_until_watched();
  CHECK_CALL(seteuid(kNobody));
  leak.grow_until_spilled();
  CHECK_CALL(seteuid(0));
  CHECK(leak.is_intact());
}

TEST_WITH(a_process_that_may_start_no_thread_runs_silently, SPILL_AT_ONCE) {
  check_ends_silently(run_in_child([] {
    if (geteuid() == 0) CHECK_CALL(syscall(SYS_setuid, kNobody));  // root ignores the limit
    set_limit(RLIMIT_NPROC, 0);
    grow_heap();
    Leak leak(1000);
    leak.grow(8 * kMiB);
    CHECK(leak.is_intact());
  }));
}

TEST_WITH(a_process_that_may_open_no_file_runs_silently, SPILL_AT_ONCE) {
  check_ends_silently(run_in_child([] {
    set_limit(RLIMIT_NOFILE, 0);
    leak_a_while();
  }));
}

TEST_WITH(new_user_and_mount_namespaces_can_be_entered, SPILL_AT_ONCE) {
  need_namespaces(CLONE_NEWUSER | CLONE_NEWNS);
  check_has_spilled_and_can([] { return unshare(CLONE_NEWUSER | CLONE_NEWNS); });
}

TEST_WITH(they_can_be_entered_by_a_plain_system_call, SPILL_AT_ONCE) {
  need_namespaces(CLONE_NEWUSER | CLONE_NEWNS);
  check_has_spilled_and_can(
      []() -> int { return syscall(SYS_unshare, CLONE_NEWUSER | CLONE_NEWNS); });
}

TEST_WITH(a_mount_namespace_can_be_joined, SPILL_AT_ONCE) {
  need_namespaces(CLONE_NEWNS);
  check_has_spilled_and_can([] { return setns(own_mount_namespace(), CLONE_NEWNS); });
}

TEST_WITH(it_can_be_joined_by_a_plain_system_call, SPILL_AT_ONCE) {
  need_namespaces(CLONE_NEWNS);
  check_has_spilled_and_can([]() -> int { return syscall(SYS_setns, own_mount_namespace(), 0); });
}

TEST_WITH(the_first_process_of_a_new_pid_namespace_spills, SPILL_AT_ONCE) {
  need_namespaces(CLONE_NEWUSER | CLONE_NEWPID);
  CHECK(succeeds(start_child([] {
    Leak leak(1000);
    leak.grow_until_watched();
    CHECK_CALL(unshare(geteuid() == 0 ? CLONE_NEWPID : CLONE_NEWUSER | CLONE_NEWPID));
    CHECK(succeeds(start_child([&] {
      CHECK(getpid() == 1);
      leak.rewrite(1);
      leak.grow_until_spilled();
      CHECK(leak.is_intact());
    })));
    CHECK(leak.is_intact());
  })));
}
