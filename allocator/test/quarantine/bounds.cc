// The quarantine stays small while marks can be made, and stops protecting rather than harm.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <utility>

#include "quarantine/victims.h"

using namespace test;

namespace {

constexpr char kWarning[] = "oakum: the quarantine is full";

uint8_t* places[Victims::kCount];

uint64_t peak_bytes() { return field_of("/proc/self/status", "VmHWM:") * kKiB; }

// Any filter of the program's own rules pauses out.
void deny_call(uint32_t number) {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

void check_warns_once(void (*body)()) {
  const Outcome outcome = run_in_child(body);
  const char* warning = strstr(outcome.errors, kWarning);
  CHECK_THAT(
      outcome.wait_status == 0 && warning != nullptr && strstr(warning + 1, kWarning) == nullptr,
      "wait status %#x, and it said: %s", outcome.wait_status, outcome.errors);
}

void check_stays_small(uint64_t most_bytes = 24 * kMiB) {
  churn(4 * most_bytes);
  CHECK_THAT(peak_bytes() < most_bytes, "the peak was %lu bytes", peak_bytes());
  check_always_protected();
}

// One pointer to the first node is left behind, and each freed node points to the next.
void check_queue_is_released() {
  struct Node {
    Node* next;
    uint64_t value;
  };
  const auto make = [] { return reinterpret_cast<Node*>(allocate(1000)); };
  Node* const first = make();
  first->value = 42;
  Node* head = first;
  for (size_t count = 0; count < 200'000; ++count) {
    Node* next = head->next = make();
    release(head);
    head = next;
    CHECK(head != first);
  }
  CHECK(eventually([] {
    malloc_trim(0);
    return totals().quarantined_bytes < kMiB;
  }));
  CHECK(opaque(first)->next == nullptr && first->value == 42);
  check_always_protected();
}

// No pause is made while its thread is blocked in a write.
class BlockedWriter {
 public:
  BlockedWriter() {
    CHECK(pipe(ends_) == 0);
    thread_ = start_thread(
        [](void* end) -> void* {
          CHECK(write(*static_cast<int*>(end), bytes, sizeof bytes) == sizeof bytes);
          return nullptr;
        },
        ends_ + 1);
    CHECK(read(ends_[0], bytes, 1) == 1);
  }

  void finish() const {
    for (size_t left = sizeof bytes - 1; left != 0;) left -= read(ends_[0], bytes, left);
    pthread_join(thread_, nullptr);
  }

 private:
  static inline uint8_t bytes[kMiB];
  int ends_[2] = {};
  pthread_t thread_{};
};

}  // namespace

QUARANTINE_TEST(a_program_that_only_churns_stays_small) { check_stays_small(); }

QUARANTINE_TEST(threads_that_free_faster_than_snapshots_are_marked_are_held_back) {
  start_idle_thread();
  force_snapshots();
  check_stays_small(96 * kMiB);
}

QUARANTINE_TEST(a_stale_pointer_into_a_queue_does_not_hold_all_its_later_nodes) {
  check_queue_is_released();
  CHECK_THAT(peak_bytes() < 64 * kMiB, "the peak was %lu bytes", peak_bytes());
}

// Here the peak is what is freed during four marks, which depends on how soon they get a CPU.
QUARANTINE_TEST(a_stale_pointer_into_a_queue_does_not_hold_all_its_later_nodes_in_a_snapshot) {
  force_snapshots();
  check_queue_is_released();
}

QUARANTINE_TEST(a_child_of_vfork_that_frees_much_leaves_its_parent_protected) {
  churn(4 * kMiB);
  static void* objects[3000];
  for (void*& object : objects) object = allocate(30 * kKiB);
  const auto body = [](void*) {
    for (void*& object : objects) release(std::exchange(object, nullptr));
    return 0;
  };
  auto* stack = static_cast<uint8_t*>(map_private(kMiB));
  const pid_t child = clone(body, stack + kMiB, CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr);
  CHECK(succeeds(child));
  check_holds(places, 500);
  check_always_protected();
}

QUARANTINE_TEST(one_thread_is_protected_without_ptrace) {
  deny_call(SYS_ptrace);
  check_holds(places, 500);
  check_stays_small();
}

QUARANTINE_TEST(one_thread_is_protected_after_setuid) {
  if (geteuid() != 0) skip("only root can do this");
  CHECK(setuid(65534) == 0);
  check_holds(places, 500);
}

QUARANTINE_TEST(threads_that_cannot_be_paused_overflow_it_until_they_can) {
  check_warns_once([] {
    start_idle_thread();
    const BlockedWriter writer;
    churn(200 * kMiB);
    CHECK_THAT(peak_bytes() < 128 * kMiB, "the peak was %lu bytes", peak_bytes());
    CHECK(next_totals().quarantine_state == abi::QuarantineState::kOverflowing);
    CHECK(totals().released_unchecked_bytes_total >= 100 * kMiB);

    writer.finish();
    CHECK(eventually([] {
      malloc_trim(0);
      return totals().quarantine_state == abi::QuarantineState::kProtecting;
    }));
    check_holds(places, 500);
  });
}

TEST_WITH(it_overflows_sooner_at_the_memory_target, QUARANTINE " OAKUM_MEMORY_TARGET=16Mi") {
  check_warns_once([] {
    start_idle_thread();
    deny_call(SYS_ptrace);
    churn(100 * kMiB);
    CHECK_THAT(peak_bytes() < 48 * kMiB, "the peak was %lu bytes", peak_bytes());
  });
}

TEST_WITH(dangling_pointers_cannot_take_a_process_past_its_target,
          QUARANTINE " OAKUM_MEMORY_TARGET=16Mi") {
  check_warns_once([] {
    static void* freed[10'000];
    for (void*& object : freed) release(object = memset(allocate(10 * kKiB), 1, 10 * kKiB));
    opaque(+freed);
    CHECK_THAT(peak_bytes() < 48 * kMiB, "the peak was %lu bytes", peak_bytes());
  });
}

QUARANTINE_TEST(it_is_bounded_in_a_process_that_may_start_no_thread) {
  check_warns_once([] {
    deny_call(SYS_clone);
    Victims victims = dangle_from(places, 1000);
    churn(200 * kMiB);
    CHECK_THAT(peak_bytes() < 128 * kMiB, "the peak was %lu bytes", peak_bytes());
    victims.check_stay_unused();
  });
}

TEST(it_is_off_unless_asked_for) {
  grow_heap();
  churn(kMiB);
  const abi::Totals seen = next_totals();
  CHECK(seen.quarantine_state == abi::QuarantineState::kOff && seen.quarantined_bytes == 0);
}
