// Every way to copy the process gives each side its own heap.
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

using Body = int (*)(void*);

// `split` runs the body in a copy of the process, and returns the copy's id.
void check_views_are_separate(pid_t (*split)(Body)) {
  static Leak leak(1000);
  static const Gate parent_has_written;
  leak.grow_until_spilled();
  const pid_t child = split([](void*) {
    parent_has_written.await();
    CHECK_THAT(leak.is_intact(), "the parent's writes reached the child");
    leak.rewrite(2);
    leak.grow(kMiB);
    return leak.is_intact() ? 0 : 1;
  });
  leak.rewrite(1);
  leak.grow(kMiB);
  parent_has_written.open();
  CHECK(succeeds(child));
  CHECK_THAT(leak.is_intact(), "the child's writes reached the parent");
}

pid_t run_if_child(long process, Body body) {
  if (process == 0) _exit(body(nullptr));
  return static_cast<pid_t>(process);
}

void* allocate_for_ever(void*) {
  for (size_t size = 1;; size = size * 3 % (200 * kKiB)) free(realloc(malloc(size), 2 * size));
}

}  // namespace

TEST_WITH(fork_gives_each_side_its_own_view, SPILL_AT_ONCE) {
  check_views_are_separate([](Body body) { return run_if_child(fork(), body); });
}

TEST_WITH(fork_without_handlers_gives_each_side_its_own_view, SPILL_AT_ONCE) {
  check_views_are_separate([](Body body) { return run_if_child(_Fork(), body); });
}

TEST_WITH(clone_gives_each_side_its_own_view, SPILL_AT_ONCE) {
  check_views_are_separate([](Body body) {
    alignas(16) static char stack[256 * kKiB];
    return clone(body, stack + sizeof stack, SIGCHLD, nullptr);
  });
}

TEST_WITH(the_clone_system_call_gives_each_side_its_own_view, SPILL_AT_ONCE) {
  check_views_are_separate(
      [](Body body) { return run_if_child(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), body); });
}

// Dropping the mapping of a private page, as ageing does with shared ones, would undo the write.
TEST_WITH(what_is_written_after_a_fork_survives_ageing, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  leak.grow(kMiB);
  CHECK(succeeds(start_child([] {})));
  leak.rewrite(1);
  leak.grow_until_spilled();
  next_totals();
  CHECK(leak.is_intact());
}

// A fork makes the used part of a site's open slice private, and leaves the rest shared. Writing to
// the first part must not cost the second its place in the file.
TEST_WITH(a_slice_that_a_fork_split_keeps_both_parts, WATCH_WITH_ROOM) {
  constexpr size_t kSliceBytes = 64 * kKiB;
  constexpr size_t kSplitAt = 48 * kKiB;
  constexpr size_t kObjectBytes = 256;
  grow_heap();
  uint8_t* slice = nullptr;
  for (size_t count = 0;; ++count) {
    CHECK_THAT(count < 256 * kMiB / kObjectBytes, "the site was never routed");
    auto* object = static_cast<uint8_t*>(memset(malloc(kObjectBytes), 7, kObjectBytes));
    const size_t end = address_of(object) % kSliceBytes + kObjectBytes;
    if (slice != nullptr && object + kObjectBytes == slice + kSliceBytes) break;
    if (slice != nullptr || end != kSplitAt) continue;
    if (backing_of(object) == Backing::kSharedSpillFile) {
      slice = object + kObjectBytes - kSplitAt;
      CHECK(succeeds(start_child([] {})));
    } else {
      sleep_ms(20);
    }
  }
  CHECK(backing_of(slice) == Backing::kPrivateSpillFile);
  CHECK(backing_of(slice + kSplitAt) == Backing::kSharedSpillFile);
  for (const uint64_t start = next_totals().uptime_ms; totals().uptime_ms < start + 6000;) {
    memset(slice, 7, kSplitAt);
    sleep_ms(50);
    CHECK(is_filled_with(slice, kSliceBytes, 7));
  }
}

TEST_WITH(a_child_keeps_spilled_objects_that_its_parent_frees, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  const Gate parent_has_freed;
  const pid_t child = start_child([&] {
    parent_has_freed.await();
    CHECK(leak.is_intact());
  });
  const uint64_t disk_bytes = next_totals().spill_file_bytes;
  for (size_t index = 0; index < leak.size(); ++index) free(leak[index]);
  for (int rounds = 0; rounds < 3; ++rounds) next_totals();
  parent_has_freed.open();
  CHECK(succeeds(child));
  CHECK(eventually([=] { return totals().spill_file_bytes + kMiB <= disk_bytes; }));
}

TEST_WITH(a_child_never_deadlocks_though_other_threads_were_allocating, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_watched();
  for (int count = 0; count < 2; ++count) start_thread(allocate_for_ever);
  for (int count = 0; count < 50; ++count) {
    CHECK(succeeds(start_child([&] {
      alarm(60);
      for (size_t size = 16; size < kMiB; size += size / 4) free(malloc(size));
      free(leak.newest());
    })));
  }
}

TEST(the_programs_fork_handlers_may_allocate) {
  static int calls;
  const auto allocate = [] {
    free(malloc(kMiB));
    ++calls;
  };
  pthread_atfork(allocate, allocate, allocate);
  grow_heap();
  CHECK(succeeds(start_child([] { CHECK(calls == 2); })));
  CHECK(calls == 2);
}

SCENARIO(do_nothing) {}

TEST_WITH(posix_spawn_leaves_the_heap_able_to_spill, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_watched();
  char name[] = "do_nothing";
  char* const arguments[] = {name, name, nullptr};
  pid_t child = 0;
  CHECK(posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, arguments, environ) == 0);
  CHECK(succeeds(child));
  leak.grow_until_spilled();
  CHECK(leak.is_intact());
}
