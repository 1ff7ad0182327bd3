// Where ptrace is forbidden, the program must live on and be told why.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "os/program_notes.h"
#include "pause/pausing.h"
#include "pause/permission.h"

using namespace test;

namespace {

constexpr sock_filter kLoadNumber = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
constexpr sock_filter kAllow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

// Noted, as the library notes a call through libc, or unseen, as if the filter had been inherited.
enum class Way : uint8_t { kByProgram, kUnseen };

template <size_t Count>
void install(sock_filter (&rules)[Count], Way way) {
  const sock_fprog program{Count, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  if (way == Way::kByProgram) oakum::os::notes.installed_filter.set(true);
}

void answer_call(uint32_t number, uint32_t answer) {
  sock_filter rules[] = {kLoadNumber, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, answer), kAllow};
  install(rules, Way::kUnseen);
}

void kill_at_new_process(Way way) {
  sock_filter rules[] = {kLoadNumber,
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                         BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                         kAllow};
  install(rules, way);
}

void check_forbidden(const char* part_of_reason) {
  as_keeper([=] { check_refused(Ending::kForbidden, part_of_reason); });
  CHECK(waitpid(-1, nullptr, WNOHANG | __WALL) == -1 && errno == ECHILD);
}

// A parent that has the same filters shows that they allow a new process.
template <typename Body>
void in_child(Body body) {
  CHECK(succeeds(start_child(body)));
}

void hide_parent() { answer_call(SYS_getppid, SECCOMP_RET_ERRNO | 0); }

}  // namespace

TEST(inherited_filter_that_kills_at_ptrace_prevents_a_pause) {
  answer_call(SYS_ptrace, SECCOMP_RET_KILL_PROCESS);
  in_child([] { check_forbidden("forbids ptrace"); });
}

TEST(inherited_filter_that_traps_at_ptrace_runs_no_handler) {
  signal(SIGSYS, [](int) { _exit(0); });  // which would pass for a successful probe
  answer_call(SYS_ptrace, SECCOMP_RET_TRAP);
  in_child([] { check_forbidden("forbids ptrace"); });
}

TEST(inherited_filter_that_denies_a_lesser_call_prevents_a_pause) {
  answer_call(SYS_getxattr, SECCOMP_RET_ERRNO | EPERM);
  in_child([] { check_forbidden("forbids ptrace"); });
}

TEST(pause_works_for_an_ordinary_user_under_a_filter_like_a_container_runtimes) {
  for (const uint32_t denied : {SYS_kcmp, SYS_pidfd_getfd, SYS_userfaultfd, SYS_unshare,
                                SYS_process_vm_readv, SYS_process_vm_writev}) {
    answer_call(denied, SECCOMP_RET_ERRNO | EPERM);
  }
  answer_call(SYS_clone3, SECCOMP_RET_ERRNO | ENOSYS);
  in_child([] {
    // An exec after the change of user would make the process dumpable again.
    if (geteuid() == 0) CHECK(setuid(65534) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
    Racers racers;
    racers.start();
    as_keeper([] { pause_many_times(300, [] {}); });
    racers.stop();
  });
}

TEST(filter_that_the_parent_lacks_is_not_even_probed) {
  kill_at_new_process(Way::kUnseen);
  check_forbidden("might kill");
  as_keeper([] { CHECK(!pausing::may_start_process()); });
}

TEST(pause_works_in_a_containers_first_process_under_its_one_filter) {
  if (field_of("/proc/self/status", "Seccomp_filters:") != 0) skip("there is a filter already");
  hide_parent();
  as_keeper([] { pause_for([] {}); });
}

TEST(second_filter_in_a_containers_first_process_is_not_even_probed) {
  hide_parent();
  kill_at_new_process(Way::kUnseen);
  check_forbidden("might kill");
}

TEST(programs_own_filter_is_not_even_probed) {
  kill_at_new_process(Way::kByProgram);
  check_forbidden("has installed");
}

TEST(filter_that_appears_after_a_pause_is_not_even_probed) {
  as_keeper([] { pause_for([] {}); });
  kill_at_new_process(Way::kUnseen);
  check_forbidden("has installed");
}

TEST(thread_with_a_filter_of_its_own_is_left_alone) {
  const Gate finished;
  std::atomic<bool> confined = false;
  std::thread thread([&] {
    answer_call(SYS_restart_syscall, SECCOMP_RET_KILL_PROCESS);
    confined = true;
    finished.await();
  });
  CHECK(eventually([&] { return confined.load(); }));
  check_forbidden("of its own");
  finished.open();
  thread.join();
}

TEST(process_that_is_not_dumpable_is_left_alone) {
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
  check_forbidden("not dumpable");
}

TEST(process_with_a_debugger_is_left_alone) {
  const Gate attached;
  const pid_t child = start_child([&] {
    attached.await();
    check_forbidden("debugger");
  });
  CHECK(ptrace(PTRACE_SEIZE, child, nullptr, nullptr) == 0);
  attached.open();
  CHECK(succeeds(child));
}

TEST(programs_own_choice_of_tracer_is_not_replaced) {
  oakum::os::note_call(SYS_prctl, PR_SET_PTRACER, getppid(), 0);
  prctl(PR_SET_PTRACER, getppid());
  // Only the probe, which names no process, gets past this.
  sock_filter rules[] = {
      kLoadNumber,
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 5),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PR_SET_PTRACER, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args) + sizeof(uint64_t)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      kAllow};
  install(rules, Way::kUnseen);
  in_child([] {
    as_keeper([] {
      const Result result = pause_when_safe([] {});
      CHECK_THAT(result.outcome == Ending::kDone || strstr(result.reason, "not allowed") != nullptr,
                 "%s", result.reason);
    });
  });
}
