// Coroutines allocate on small stacks, which come from malloc and are spilled while they wait.
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "hazards/hazard.h"
#include "support/stats.h"
#include "support/unseen.h"

using namespace test;

namespace {

ucontext_t scheduler;

void prepare(ucontext_t& context, void* stack, size_t bytes, void (*body)()) {
  CHECK_CALL(getcontext(&context));
  context.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = bytes};
  context.uc_link = &scheduler;
  makecontext(&context, body, 0);
}

void resume(ucontext_t& context) { CHECK_CALL(swapcontext(&scheduler, &context)); }

void run_on(void* stack, size_t bytes, void (*body)()) {
  ucontext_t context{};
  prepare(context, stack, bytes, body);
  resume(context);
}

constexpr size_t kLongStackBytes = 4 * kPagesBytes;
void* volatile newest;

__attribute__((noinline)) void allocate_one() { newest = malloc(200); }

template <size_t kFrameBytes>
__attribute__((noinline)) void allocate_below(int frames) {  // NOLINT(misc-no-recursion)
  uint8_t locals[kFrameBytes];
  opaque(+locals);
  frames == 0 ? allocate_one() : allocate_below<kFrameBytes>(frames - 1);
  opaque(+locals);
}

// A route is learnt that spans most of the stack. Then the stack loses its upper half, and the same
// call is made from every depth of what is left.
void allocate_before_and_after_shortening(uint8_t* stack, long system_call) {
  grow_heap();
  const auto leak_deeply = [] {
    for (int count = 0; count < 5000; ++count) allocate_below<8 * kKiB>(20);
  };
  CHECK(eventually([=] {
    run_on(stack, kLongStackBytes, leak_deeply);
    return backing_of(newest) == Backing::kSharedSpillFile;
  }));
  run_on(stack, kLongStackBytes, leak_deeply);
  CHECK_CALL(unseen_call(system_call, stack + kLongStackBytes / 2, kLongStackBytes / 2, PROT_NONE));
  run_on(stack, kLongStackBytes / 2, [] {
    for (int frames = 0; frames < 2000; ++frames) allocate_below<32>(frames);
    for (int frames = 0; frames < 12; ++frames) allocate_below<8 * kKiB>(frames);
  });
}

uint8_t* map_long_stack() {
  return static_cast<uint8_t*>(
      mmap(nullptr, kLongStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

}  // namespace

TEST_WITH(a_stack_may_be_partly_unmapped_and_used_again, SPILL_AT_ONCE) {
  allocate_before_and_after_shortening(map_long_stack(), SYS_munmap);
}

TEST_WITH(a_stack_may_be_partly_protected_and_used_again, SPILL_AT_ONCE) {
  allocate_before_and_after_shortening(map_long_stack(), SYS_mprotect);
}

TEST_WITH(a_stack_inside_the_threads_own_may_be_partly_protected, SPILL_AT_ONCE) {
  uint8_t room[kLongStackBytes + kPagesBytes];
  uint8_t* stack = aligned_by_hand(room);
  allocate_before_and_after_shortening(stack, SYS_mprotect);
  CHECK_CALL(mprotect(stack, kLongStackBytes, PROT_READ | PROT_WRITE));
}

TEST_WITH(coroutines_keep_their_locals_while_their_stacks_are_spilled, SPILL_AT_ONCE) {
  constexpr size_t kCount = 1500;
  constexpr size_t kStackBytes = 16 * kKiB;
  static ucontext_t contexts[kCount];
  static size_t running;
  static size_t finished;
  static Leak leak(1000);
  grow_heap();
  for (running = 0; running < kCount; ++running) {
    prepare(contexts[running], malloc(kStackBytes), kStackBytes, [] {
      const size_t self = running;
      uint8_t locals[3000];
      memset(opaque(+locals), self % 255, sizeof locals);
      for (int turn = 0; turn < 2; ++turn) {
        leak.grow(4 * kKiB);
        swapcontext(&contexts[self], &scheduler);
        CHECK(is_filled_with(opaque(+locals), sizeof locals, self % 255));
      }
      ++finished;
    });
    resume(contexts[running]);
  }
  CHECK(backing_of(contexts[kCount - 1].uc_stack.ss_sp) == Backing::kSharedSpillFile);
  CHECK(eventually([] { return totals().spilled_bytes > kCount * kStackBytes / 2; }));
  for (ucontext_t& context : contexts) resume(context);
  fork_once();
  for (ucontext_t& context : contexts) resume(context);
  CHECK(finished == kCount && leak.is_intact());
}

TEST_WITH(a_coroutine_on_a_watched_stack_can_fork, SPILL_AT_ONCE) {
  constexpr size_t kStackBytes = 128 * kKiB;
  run_on(watched_object(kStackBytes), kStackBytes, [] {
    volatile int local = 1;
    CHECK(succeeds(start_child([&] { local = 2; })));
    CHECK(local == 1);
  });
}

// This covers starting the service threads, sampling, routing and waiting for the disk.
TEST_WITH(the_slowest_paths_need_under_2_kib_of_stack, SPILL_AT_ONCE) {
  constexpr uint8_t kUnused = 0xa5;
  alignas(16) static uint8_t stack[64 * kKiB];
  free(realloc(opaque(malloc(1)), 100));  // binds the calls, which takes the loader's own stack
  memset(stack, kUnused, sizeof stack);
  const auto allocate_some = [] {
    for (size_t bytes = 100; bytes < kMiB; bytes *= 3) free(realloc(malloc(bytes), 2 * bytes));
    for (int count = 0; count < 256; ++count) newest = malloc(1000);
  };
  CHECK(eventually([&] {
    for (int round = 0; round < 8; ++round) run_on(stack, sizeof stack, allocate_some);
    return backing_of(newest) == Backing::kSharedSpillFile;
  }));
  size_t unused = 0;
  while (stack[unused] == kUnused) ++unused;
  CHECK_THAT(sizeof stack - unused < 2 * kKiB, "they took %zu bytes", sizeof stack - unused);
}

TEST_WITH(stacks_may_be_unmapped_and_guarded_between_allocations, SPILL_AT_ONCE) {
  static Leak leak(1000);
  grow_heap();
  for (size_t round = 0; round < 1000; ++round) {
    const size_t bytes = (1 + round % 3) * kPagesBytes;
    auto* mapping = static_cast<uint8_t*>(
        mmap(nullptr, 5 * kPagesBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK_CALL(mprotect(mapping + kPagesBytes, bytes, PROT_READ | PROT_WRITE));
    run_on(mapping + kPagesBytes, bytes, [] { leak.grow(20 * kKiB); });
    CHECK_CALL(munmap(mapping, 5 * kPagesBytes));
  }
  CHECK(next_totals().watched_bytes != 0 && leak.is_intact());
}
