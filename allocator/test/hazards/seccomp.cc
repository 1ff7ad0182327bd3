// Programs that sandbox themselves, or are started in a sandbox.
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <initializer_list>

#include "hazards/hazard.h"
#include "support/filters.h"
#include "support/stats.h"

using namespace test;

// With room and when short, and in each mode that makes calls of its own.
#define TEST_IN_EACH_MODE(name)                                                               \
  static void name();                                                                         \
  static const Case name##_room(#name "_with_room", "", name);                                \
  static const Case name##_short(#name "_when_short", SPILL_AT_ONCE, name);                   \
  static const Case name##_observe(#name "_in_observe_mode", "OAKUM_MODE=observe", name);     \
  static const Case name##_reclaim(#name "_in_reclaim_mode", "OAKUM_MODE=reclaim", name);     \
  static const Case name##_quarantine(#name "_in_quarantine", "OAKUM_QUARANTINE=true", name); \
  static void name()

namespace {

constexpr long kCallsOfMalloc[] = {SYS_brk,     SYS_mmap,  SYS_munmap, SYS_mremap,    SYS_mprotect,
                                   SYS_madvise, SYS_futex, SYS_write,  SYS_exit_group};
constexpr long kCallsToStartTasks[] = {SYS_clone, 435 /* clone3 */};

Filter only_malloc(uint32_t otherwise = kKillProcess) {
  return Filter(otherwise).answer(kCallsOfMalloc, kAllowCall);
}

// Every kind of object, and no system call of its own.
void use_heap(size_t small_bytes = 10 * kMiB) {
  void** newest = nullptr;
  for (size_t count = 0; count < small_bytes / 1000; ++count) {
    auto* object = static_cast<void**>(malloc(1000));
    CHECK(object != nullptr);
    *object = newest;
    newest = object;
  }
  for (size_t bytes = 90 * kKiB; bytes < 10 * kMiB; bytes *= 10) {
    auto* object = static_cast<uint8_t*>(calloc(bytes, 1));
    CHECK(object != nullptr && object[0] == 0 && object[bytes - 1] == 0);
    object[0] = object[bytes - 1] = 1;
    object = static_cast<uint8_t*>(realloc(object, 2 * bytes));
    CHECK(object != nullptr && object[0] == 1 && object[bytes - 1] == 1);
    free(object);
  }
  size_t count = 0;
  for (; newest != nullptr; ++count) {
    void* object = newest;
    newest = static_cast<void**>(*newest);
    free(object);
  }
  CHECK(count == small_bytes / 1000);
}

// Once with a new heap, and once with the service threads running.
void check_runs(void (*body)()) {
  Filter::allow_filters();
  for (int is_warm = 0; is_warm < 2; ++is_warm) {
    const int status = wait_status_of(start_child([=] {
      if (is_warm != 0) {
        grow_heap();
        Leak(1000).grow(4 * kMiB);
      }
      body();
    }));
    CHECK_THAT(status == 0, "wait status %#x with a %s heap", status,
               is_warm != 0 ? "warm" : "new");
  }
}

void execute(const char* scenario) {
  execl("/proc/self/exe", "seccomp", scenario, nullptr);
  _exit(127);
}

}  // namespace

TEST_IN_EACH_MODE(a_filter_that_allows_only_what_malloc_needs_is_obeyed) {
  check_runs([] {
    only_malloc().install();
    use_heap();
  });
  check_runs([] {
    only_malloc(kKillThread).install_by_prctl();
    use_heap();
  });
}

TEST_IN_EACH_MODE(a_filter_that_traps_or_lies_sees_no_call) {
  signal(SIGSYS, [](int) { _exit(1); });
  check_runs([] {
    only_malloc(kTrapCall).install(kForAllThreads);
    use_heap();
  });
  check_runs([] {
    only_malloc(kReturnError | 0).install(kForAllThreads);
    use_heap();
  });
}

TEST_IN_EACH_MODE(the_heap_grows_in_strict_mode) {
  check_runs([] {
    if (prctl(PR_SET_SECCOMP, 1) != 0) _exit(0);  // there is a filter already
    use_heap();
    syscall(SYS_exit, 0);
  });
}

TEST_IN_EACH_MODE(a_filter_on_arguments_is_obeyed) {
  check_runs([] {
    Filter(kAllowCall)
        .answer_if(SYS_madvise, 2, ~0U, MADV_DONTNEED, kAllowCall)
        .answer_if(SYS_mmap, 3, ~0U, MAP_PRIVATE | MAP_ANONYMOUS, kAllowCall)
        .answer_if(SYS_mremap, 3, ~1U, 0, kAllowCall)
        .answer({SYS_madvise, SYS_mmap, SYS_mremap}, kKillProcess)
        .install(kForAllThreads);
    use_heap();
  });
}

TEST_IN_EACH_MODE(each_of_several_filters_is_obeyed) {
  check_runs([] {
    const long numbers[] = {SYS_mincore, SYS_getpid, SYS_rt_sigprocmask, SYS_madvise, SYS_mmap};
    for (const long number : numbers) {
      Filter(kAllowCall).answer({number}, kKillProcess).install();
      use_heap(6 * kMiB);
    }
  });
}

TEST_IN_EACH_MODE(a_child_that_is_forked_under_a_filter_obeys_it) {
  check_runs([] {
    only_malloc()
        .answer(
            {SYS_wait4, SYS_set_robust_list, SYS_set_tid_address, SYS_rt_sigprocmask, SYS_gettid},
            kAllowCall)
#ifdef SYS_fork
        .answer({SYS_fork}, kAllowCall)
#endif
        .answer_if(SYS_clone, 0, CLONE_THREAD, 0, kAllowCall)
        .install();
    CHECK(succeeds(start_child([] { use_heap(); })));
    use_heap();
  });
}

TEST_IN_EACH_MODE(threads_that_allocate_meanwhile_obey_a_filter_for_all) {
  check_runs([] {
    static int finished;
    const auto rounds = [] { return __atomic_load_n(&finished, __ATOMIC_RELAXED); };
    for (int count = 0; count < 3; ++count) {
      start_thread([](void*) -> void* {
        for (;; __atomic_add_fetch(&finished, 1, __ATOMIC_RELAXED)) use_heap(2 * kMiB);
      });
    }
    while (rounds() < 6) sleep_ms(1);
    only_malloc().answer({SYS_sched_yield}, kAllowCall).install(kForAllThreads);
    for (const int goal = rounds() + 6; rounds() < goal;) sched_yield();
  });
}

TEST_IN_EACH_MODE(a_thread_that_may_not_even_wake_others_shares_the_heap_with_them) {
  check_runs([] {
    static bool is_done;
    start_thread([](void*) -> void* {
      Filter(kKillProcess).answer({SYS_exit}, kAllowCall).install();
      for (int round = 0; round < 3; ++round) use_heap(2 * kMiB);
      __atomic_store_n(&is_done, true, __ATOMIC_RELAXED);
      syscall(SYS_exit, 0);
      return nullptr;
    });
    for (int round = 0; round < 3; ++round) use_heap(2 * kMiB);
    CHECK(eventually([] { return __atomic_load_n(&is_done, __ATOMIC_RELAXED); }));
  });
}

TEST_WITH(what_has_spilled_is_intact_under_a_filter_and_the_loss_is_told, SPILL_AT_ONCE) {
  Filter::allow_filters();
  const Outcome outcome = run_in_child([] {
    Leak leak(1000);
    leak.grow_until_spilled();
    Filter(kAllowCall).answer(kCallsToStartTasks, kKillProcess).install();
    CHECK(thread_count() == 1 && totals().spill_state == abi::SpillState::kSandboxed);
    use_heap();
    CHECK(leak.is_intact());
  });
  const char* warning = strstr(outcome.errors, "seccomp");
  CHECK_THAT(outcome.wait_status == 0 && warning != nullptr && !strstr(warning + 1, "seccomp"),
             "wait status %#x, and it said: %s", outcome.wait_status, outcome.errors);
}

TEST(the_warning_raises_no_signal) {
  static const auto confine_and_grow = [] {
    Filter(kAllowCall).answer(kCallsToStartTasks, kKillProcess).install();
    use_heap();
  };
  check_runs([] {
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], 2) == 2 && close(ends[0]) == 0);
    confine_and_grow();
  });
  check_runs([] {
    CHECK(dup2(fileno(tmpfile()), 2) == 2);
    set_limit(RLIMIT_FSIZE, 0);
    Filter(kAllowCall).answer({SYS_rt_sigtimedwait}, kKillProcess).install();
    confine_and_grow();
  });
}

TEST(a_sandboxed_program_with_a_small_heap_is_silent_but_its_stats_tell) {
  Filter::allow_filters();
  check_ends_silently(run_in_child([] {
    Filter(kAllowCall).answer(kCallsToStartTasks, kKillProcess).install();
    free(malloc(100));
    CHECK(totals().spill_state == abi::SpillState::kSandboxed);
  }));
}

TEST_WITH(spilling_goes_on_under_a_mild_filter_and_no_thread_escapes_it, SPILL_AT_ONCE) {
  Filter::allow_filters();
  Leak leak(1000);
  leak.grow_until_watched();
  Filter(kAllowCall).answer({SYS_ptrace, SYS_execve}, kKillProcess).install();
  Leak later(2000);
  later.grow_until_spilled();
  check_no_thread_escapes_filters();
  check_child_can_rewrite(leak);
}

TEST_WITH(a_filter_that_forbids_only_spilling_leaves_the_heap_watched, SPILL_AT_ONCE) {
  Filter::allow_filters();
  Filter(kAllowCall).answer({SYS_fallocate}, kKillProcess).install();
  grow_heap();
  Leak(1000).grow(8 * kMiB);
  const abi::Totals seen = next_totals();
  CHECK(seen.spill_state == abi::SpillState::kSandboxed && seen.samples_total != 0);
}

TEST_WITH(a_filter_that_the_kernel_refuses_costs_nothing, SPILL_AT_ONCE) {
  Filter::allow_filters();
  CHECK(syscall(SYS_seccomp, 1, 1 << 30, only_malloc().program()) == -1 && errno == EINVAL);
  CHECK(syscall(SYS_seccomp, 1, 0, nullptr) == -1 && errno == EFAULT);
  CHECK(prctl(PR_SET_SECCOMP, 2, 1 << 20) == -1 && errno == EFAULT);
  Leak(1000).grow_until_spilled();
}

TEST_WITH(a_filter_in_a_child_that_shares_memory_is_not_taken_for_the_parents, SPILL_AT_ONCE) {
  Filter::allow_filters();
  Leak leak(1000);
  leak.grow_until_watched();
  static char stack[256 * kKiB];
  const auto confine = [](void*) {
    only_malloc().answer({SYS_exit}, kAllowCall).answer(kCallsToStartTasks, kAllowCall).install();
    return 0;
  };
  CHECK(succeeds(clone(confine, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr)));
  leak.grow_until_spilled();
  check_child_can_rewrite(leak);
}

SCENARIO(use_the_heap) { use_heap(); }

SCENARIO(spill) { Leak(1000).grow_until_spilled(); }

SCENARIO(be_watched_only) {
  grow_heap();
  CHECK(next_totals().spill_state == abi::SpillState::kSandboxed);
}

TEST_IN_EACH_MODE(a_launchers_filter_that_kills_at_a_new_thread_is_survived) {
  check_runs([] {
    Filter(kAllowCall)
        .answer(kCallsToStartTasks, kKillProcess)
        .answer({SYS_mknodat, SYS_clock_gettime, SYS_getppid}, kKillProcess)
        .install();
    execute("use_the_heap");
  });
}

TEST_WITH(calls_that_kill_under_a_filter_from_the_parent_are_found_by_trial, SPILL_AT_ONCE) {
  Filter::allow_filters();
  Filter(kAllowCall).answer({SYS_getrusage, SYS_fchmod, SYS_ioctl}, kKillProcess).install();
  CHECK(succeeds(start_child([] { execute("spill"); })));
  Filter(kAllowCall).answer({SYS_mincore}, kTrapCall).install();
  CHECK(succeeds(start_child([] { execute("be_watched_only"); })));
  Filter(kAllowCall).answer({SYS_memfd_create}, kKillThread).install();
  CHECK(succeeds(start_child([] { execute("use_the_heap"); })));
}

TEST_WITH(the_filter_of_a_systemd_unit_is_tried_too, SPILL_AT_ONCE) {
  Filter::allow_filters();
  CHECK(succeeds(start_child([] {
    char process[16];
    snprintf(process, sizeof process, "%d", getpid());
    CHECK_CALL(setenv("SYSTEMD_EXEC_PID", process, 1));
    Filter(kAllowCall).answer({SYS_ptrace, SYS_getrusage}, kKillProcess).install();
    execute("spill");
  })));
}

TEST_WITH(a_process_spills_under_the_one_filter_of_its_containers_runtime, SPILL_AT_ONCE) {
  if (field_of("/proc/self/status", "Seccomp_filters:") != 0) skip("there is a filter already");
  Filter::allow_filters();
  CHECK_CALL(prctl(PR_SET_NAME, "containerd-shim"));
  CHECK(succeeds(start_child([] {
    Filter(kAllowCall).answer({SYS_unshare}, kReturnError | EPERM).install();
    execute("spill");
  })));
}

namespace {

// A trial's copies are waited for, so their faults count as the children's.
bool has_made_trial() {
  rusage children{};
  CHECK_CALL(getrusage(RUSAGE_CHILDREN, &children));
  return children.ru_minflt != 0;
}

void run_in_container(const char* first_process, const char* scenario) {
  if (field_of("/proc/self/status", "Seccomp_filters:") != 0) skip("there is a filter already");
  Filter::allow_filters();
  CHECK_CALL(prctl(PR_SET_NAME, "containerd-shim"));
  CHECK(succeeds(start_child([=] {
    Filter(kAllowCall).answer({SYS_unshare}, kReturnError | EPERM).install();
    CHECK_CALL(prctl(PR_SET_NAME, first_process));
    if (first_process[0] == '\0') execute(scenario);
    CHECK(succeeds(start_child([=] { execute(scenario); })));
  })));
}

void check_is_watched(bool after_trial) {
  grow_heap();
  CHECK(next_totals().spill_state == abi::SpillState::kReady && has_made_trial() == after_trial);
}

}  // namespace

SCENARIO(be_watched_with_no_trial) { check_is_watched(false); }

SCENARIO(be_watched_after_a_trial) { check_is_watched(true); }

SCENARIO(fork_a_worker) {
  CHECK(succeeds(start_child([] { check_is_watched(false); })));
}

TEST(the_child_of_a_containers_shell_makes_no_trial) {
  run_in_container("sh", "be_watched_with_no_trial");
}

TEST(the_worker_of_a_containers_first_process_makes_no_trial) {
  run_in_container("", "fork_a_worker");
}

TEST(a_filter_that_a_containers_first_process_may_have_made_is_tried) {
  run_in_container("minijail0", "be_watched_after_a_trial");
}
