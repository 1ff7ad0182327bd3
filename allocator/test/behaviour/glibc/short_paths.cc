// Calls that must stay short, whatever else the heap is doing.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <new>

#include "support/leak.h"
#include "support/process.h"

using namespace test;

namespace {

constexpr size_t kBytes = 192;

volatile sig_atomic_t steps;

// With the trap flag, each instruction raises a signal.
__attribute__((noinline)) void set_stepping([[maybe_unused]] bool on) {
#ifdef __x86_64__
  constexpr uint64_t kTrapFlag = 0x100;
  __builtin_ia32_writeeflags_u64((__builtin_ia32_readeflags_u64() & ~kTrapFlag) |
                                 (on ? kTrapFlag : 0));
#else
  skip("only x86-64 lets a thread step through itself");
#endif
}

// The fewest of several calls, since any one may be sampled.
int instructions_of(void* (*allocate)()) {
  signal(SIGTRAP, [](int) { steps = steps + 1; });
  int fewest = INT32_MAX;
  for (int count = 0; count < 8; ++count) {
    free(allocate());
    steps = 0;
    set_stepping(true);
    void* object = allocate();
    set_stepping(false);
    free(object);
    if (steps < fewest) fewest = steps;
  }
  return fewest;
}

}  // namespace

// The analyser loses track of what passes through opaque().
// NOLINTBEGIN(clang-analyzer-unix.Malloc, clang-analyzer-cplusplus.NewDeleteLeaks)

TEST(small_aligned_objects_take_the_fast_path) {
  void* (*const callers[])() = {[] { return opaque(aligned_alloc(64, kBytes)); },
                                [] { return opaque(memalign(4096, kBytes)); },
                                [] { return opaque(operator new (kBytes, std::align_val_t{64})); },
                                [] {
                                  void* object = nullptr;
                                  return posix_memalign(&object, 32, kBytes) == 0 ? object
                                                                                  : nullptr;
                                }};
  const int usual = instructions_of([] { return opaque(malloc(kBytes)); });
  for (auto* caller : callers) {
    const int taken = instructions_of(caller);
    CHECK_THAT(taken <= usual + 32, "%d instructions, against %d for malloc", taken, usual);
  }
}

// Two neighbours, because one in 64 is mistaken for the leak's caller.
TEST_WITH(a_routed_site_does_not_slow_the_rest_of_its_class, WATCH_WITH_ROOM) {
  const auto fewest = [] {
    const int first = instructions_of([] { return opaque(malloc(kBytes)); });
    const int second = instructions_of([] { return opaque(malloc(kBytes - 1)); });
    return first < second ? first : second;
  };
  const int usual = fewest();
  Leak leak(kBytes);
  grow_heap();
  // At first the class is searched for rare sites, and then every call is looked at.
  CHECK(eventually([&] {
    for (int count = 0; count < 50'000; ++count) free(opaque(malloc(kBytes)));
    leak.grow(128 * kKiB);
    return backing_of(leak.newest()) == Backing::kSharedSpillFile && fewest() <= usual + 10;
  }));
}

// The kernel holds madvise up until the event is read, which never happens.
TEST(giving_pages_back_keeps_no_other_thread_waiting) {
  const int events = static_cast<int>(syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY));
  uffdio_api api{.api = UFFD_API, .features = UFFD_FEATURE_EVENT_REMOVE, .ioctls = 0};
  if (ioctl(events, UFFDIO_API, &api) != 0) skip("userfaultfd is not available");
  void* buffer = memset(aligned_alloc(4096, 128 * kKiB), 1, 128 * kKiB);
  uffdio_register range{{address_of(buffer), 128 * kKiB}, UFFDIO_REGISTER_MODE_MISSING, 0};
  CHECK(ioctl(events, UFFDIO_REGISTER, &range) == 0);
  start_thread(
      [](void* object) -> void* {
        free(object);
        malloc_trim(0);
        return nullptr;
      },
      buffer);
  pollfd waiting{events, POLLIN, 0};
  CHECK(poll(&waiting, 1, -1) == 1);
  alarm(60);
  CHECK(opaque(malloc(256 * kKiB)) != nullptr);
  close(events);
}
// NOLINTEND(clang-analyzer-unix.Malloc, clang-analyzer-cplusplus.NewDeleteLeaks)
