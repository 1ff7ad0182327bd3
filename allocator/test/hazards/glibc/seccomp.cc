// Filters that need the kernel's headers, or libseccomp.
#include <seccomp.h>

#include <iterator>

#include "hazards/hazard.h"
#include "os/seccomp_filter.h"
#include "support/filters.h"
#include "support/random.h"
#include "support/unseen.h"

using namespace test;

namespace {

// Straight-line arithmetic and forward jumps on the call's arguments. The answer is an error
// number.
size_t make_random_filter(Random& random, sock_filter* rules) {
  constexpr uint16_t kOperations[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR,
                                      BPF_XOR, BPF_LSH, BPF_RSH, BPF_DIV};
  constexpr uint16_t kJumps[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
  constexpr uint16_t kMoves[] = {BPF_LD | BPF_IMM,
                                 BPF_LDX | BPF_IMM,
                                 BPF_LD | BPF_MEM,
                                 BPF_LDX | BPF_MEM,
                                 BPF_ST,
                                 BPF_STX,
                                 BPF_MISC | BPF_TAX,
                                 BPF_MISC | BPF_TXA,
                                 BPF_LD | BPF_W | BPF_LEN,
                                 BPF_ALU | BPF_NEG};
  size_t count = 0;
  const auto add = [&](uint64_t code, uint64_t k, uint64_t if_true = 0, uint64_t if_false = 0) {
    rules[count++] = {static_cast<uint16_t>(code), static_cast<uint8_t>(if_true),
                      static_cast<uint8_t>(if_false), static_cast<uint32_t>(k)};
  };
  add(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
  add(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0);
  add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  for (int cell = 0; cell < 2; ++cell) add(BPF_ST, cell);
  for (size_t left = 40; left > 0; --left) {
    const uint64_t source = random.one_in(2) ? BPF_X : BPF_K;
    const uint16_t operation = kOperations[random.below(std::size(kOperations))];
    switch (random.below(5)) {
      case 0:
        add(BPF_LD | BPF_W | BPF_ABS, 16 + 4 * random.below(12));
        break;
      case 1:
        add(kMoves[random.below(std::size(kMoves))], random.below(2));
        break;
      case 2:
        add(BPF_JMP | kJumps[random.below(std::size(kJumps))] | source, random.next(),
            random.below(left) % 4, random.below(left) % 4);
        break;
      default:  // a division by zero would kill
        add(BPF_ALU | operation | (operation == BPF_DIV ? BPF_K : source), random.between(1, 31));
    }
  }
  add(BPF_ALU | BPF_AND | BPF_K, 0x7ff);
  add(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO);
  add(BPF_RET | BPF_A, 0);
  return count;
}

}  // namespace

TEST(filters_are_evaluated_as_the_kernel_does) {
  Filter::allow_filters();
  Random random = Random::seeded();
  for (int round = 0; round < 100; ++round) {
    sock_filter rules[64];
    const sock_fprog program{static_cast<uint16_t>(make_random_filter(random, rules)), rules};
    CHECK(succeeds(start_child([&] {
      CHECK_CALL(unseen_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
      for (int turn = 0; turn < 100; ++turn) {
        seccomp_data call{SYS_getppid, oakum::os::kAuditArchitecture, 0, {}};
        for (auto& argument : call.args) argument = random.next() >> random.below(64);
        const auto& [a, b, c, d, e, f] = call.args;
        CHECK(oakum::os::SeccompMachine(call).run(rules, program.len) ==
              (SECCOMP_RET_ERRNO | (unseen_call(SYS_getppid, a, b, c, d, e, f) == 0 ? 0 : errno)));
      }
    })));
  }
}

TEST_WITH(a_filter_from_libseccomp_is_obeyed, SPILL_AT_ONCE) {
  CHECK(succeeds(start_child([] {
    Leak leak(1000);
    leak.grow_until_watched();
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    CHECK(seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) == 0);
    CHECK(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2) == 0);
    for (const int number : {SYS_brk, SYS_munmap, SYS_clock_nanosleep, SYS_exit_group}) {
      CHECK(seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0) == 0);
    }
    const scmp_arg_cmp is_small{1, SCMP_CMP_LT, 8 * kMiB, 0};
    CHECK(seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SYS_mmap, 1, &is_small) == 0);
    CHECK(seccomp_load(filter) == 0);
    seccomp_release(filter);
    leak.grow(32 * kMiB);
    CHECK(leak.is_intact());
  })));
}

TEST_WITH(a_filter_that_bypasses_libc_is_noticed_before_any_thread_starts, SPILL_AT_ONCE) {
  Filter::allow_filters();
  Filter filter = Filter(kAllowCall).answer({SYS_clone}, kKillProcess);
  CHECK(unseen_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter.program()) == 0);
  grow_heap();
  Leak(1000).grow(8 * kMiB);
  CHECK(thread_count() == 1);
}
