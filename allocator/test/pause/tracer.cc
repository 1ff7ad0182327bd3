// The task that holds the threads must not be noticed, and its mishaps must do no harm.
#include <sched.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "pause/pausing.h"

using namespace test;

namespace {

std::atomic<int> handled_signals;

void count_signal(int /*signal*/) { ++handled_signals; }

bool has_no_child(int options) {
  return waitpid(-1, nullptr, WNOHANG | options) == -1 && errno == ECHILD;
}

void check_threads_outlive(int signal_for_tracer) {
  const int set = epoll_create1(0);
  int ends[2];
  epoll_event event{EPOLLIN, {}};
  CHECK(pipe(ends) == 0 && epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) == 0);
  const Sleeper waiter([&] { CHECK(epoll_wait(set, &event, 1, 600'000) == 1); });
  as_keeper([&] {
    bool went_on = false;
    const auto work = [&] {
      kill(static_cast<int>(syscall(SYS_getpid)), signal_for_tracer);
      went_on = true;
    };
    CHECK(pause_when_safe(work, 500).outcome == Ending::kCutShort && !went_on);
    CHECK(has_no_child(__WALL));
    pause_for([] {});
  });
  CHECK(write(ends[1], "", 1) == 1);
}

// This process adopts whatever the child leaves behind, and expects all of it to end quietly.
void check_all_end_quietly(void (*end_process)()) {
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  for (int round = 0; round < 30; ++round) {
    start_child([=] {
      start_keeper([] {
        for (;;) try_pause([] {});
      }).detach();
      usleep(1000 + round * 50);
      end_process();
    });
    for (int status = 0; waitpid(-1, &status, __WALL) > 0;) {
      CHECK_THAT(status == 0, "wait status %#x", status);
    }
  }
}

// Keeps the calling thread where nothing but SIGKILL reaches it, until the gate opens.
void be_parent_of_vfork(Gate& gate) {
  alignas(16) static char stack[64 * kKiB];
  const auto await = [](void* opened) {
    static_cast<Gate*>(opened)->await();
    return 0;
  };
  CHECK(succeeds(clone(await, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &gate)));
}

}  // namespace

TEST(program_gets_no_sigchld_and_finds_no_child) {
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);  // adopts orphans, as process 1 does
  signal(SIGCHLD, count_signal);
  race_with_pauses(200, [] { CHECK(has_no_child(0)); });
  CHECK(handled_signals == 0 && has_no_child(__WALL));
}

TEST(proc_of_another_pid_namespace_prevents_a_pause) {
  if (unshare(CLONE_NEWPID) != 0) skip("these namespaces are not allowed here");
  CHECK(succeeds(start_child([] {
    CHECK(getpid() == 1);
    as_keeper([] { check_refused(Ending::kForbidden, "/proc"); });
  })));
}

TEST(pause_works_when_sigchld_is_ignored) {
  signal(SIGCHLD, SIG_IGN);
  as_keeper([] { pause_for([] {}); });
}

TEST(signal_for_the_process_group_runs_no_handler_in_the_tracer) {
  CHECK(succeeds(start_child([] {
    CHECK(setpgid(0, 0) == 0);
    static const long process = getpid();
    static std::atomic<bool> ran_elsewhere;
    signal(SIGUSR1, [](int) {
      if (syscall(SYS_getpid) != process) ran_elsewhere = true;
    });
    race_with_pauses(300, [] { kill(0, SIGUSR1); });
    CHECK(!ran_elsewhere);
  })));
}

TEST(killed_tracer_ends_its_work_and_frees_the_threads) { check_threads_outlive(SIGKILL); }

TEST(stalled_tracer_is_killed_and_frees_the_threads) { check_threads_outlive(SIGSTOP); }

TEST(tracer_ends_quietly_when_the_process_exits) {
  check_all_end_quietly([] { _exit(0); });
}

TEST(tracer_ends_quietly_when_the_main_thread_calls_exec) {
  check_all_end_quietly([] { execl("/bin/true", "true", nullptr); });
}

TEST(tracer_ends_quietly_when_another_thread_calls_exec) {
  check_all_end_quietly([] { std::thread([] { execl("/bin/true", "true", nullptr); }).join(); });
}

TEST(pause_works_after_the_main_thread_has_ended) {
  CHECK(succeeds(start_child([] {
    start_keeper([] {
      while (state_of_thread(getpid()) != 'Z') try_pause([] {});
      pause_for([] {});
      _exit(0);
    }).detach();
    usleep(2000);
    syscall(SYS_exit, 0);
  })));
}

TEST(spared_thread_runs_on) {
  std::atomic<uint64_t> steps = 0;
  std::atomic<bool> stopping = false;
  const Sleeper spared([&] {
    for (; !stopping; usleep(100)) ++steps;
  });
  as_keeper([&] {
    const auto await_step = [](void* context) {
      const auto& counter = *static_cast<std::atomic<uint64_t>*>(context);
      for (const uint64_t before = counter; counter == before;) usleep(100);
    };
    CHECK(eventually([&] {
      return pausing::run(await_step, &steps, spared.id(), kPatient).outcome == Ending::kDone;
    }));
  });
  stopping = true;
}

TEST(child_of_vfork_prevents_a_pause) {
  Gate gate;
  std::atomic<int> id = 0;
  std::thread parent([&] {
    id = gettid();
    be_parent_of_vfork(gate);
  });
  CHECK(eventually([&] { return id != 0 && state_of_thread(id) == 'D'; }));
  as_keeper([] { check_refused(Ending::kUnsafe, "resumed exactly"); });
  gate.open();
  parent.join();
}

// With no patience, most pauses give up while some thread has yet to stop.
TEST(pause_that_gives_up_is_not_noticed_either) {
  Racers racers;
  racers.start();
  as_keeper([] {
    const uint64_t began = now_ms();
    for (int given_up = 0; given_up < 500 && (given_up < 10 || now_ms() < began + 10'000);
         usleep(100)) {
      bool worked = false;
      const Result result = try_pause([&] { worked = true; }, 0);
      CHECK(worked == (result.outcome == Ending::kDone) || result.outcome == Ending::kCutShort);
      if (result.outcome == Ending::kSlow && result.stood_still_ns != 0) ++given_up;
    }
    pause_for([] {});
  });
  racers.stop();
  CHECK(has_no_child(__WALL));
}
