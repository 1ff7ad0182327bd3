// Results, errno and cancellation points, compared with those of glibc's own malloc.
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include <new>

#include "support/leak.h"
#include "support/process.h"

using namespace test;

// Leaks and empty objects are among the cases.
// NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-cplusplus.*,clang-analyzer-optin.*)

namespace {

constexpr size_t kSizes[] = {0, 100, 20'000, kMiB, 40 * kMiB, SIZE_MAX / 4, SIZE_MAX};
constexpr size_t kAlignments[] = {0, 4, 24, 64, kMiB, SIZE_MAX / 2 + 1, SIZE_MAX};

// One character for each call: its errno, in upper case if it gave a result.
template <typename Call>
void note(Call call) {
  errno = EDOM;
  const bool result = static_cast<bool>(opaque(call()));
  const int error = errno;
  const char letter = error == EDOM ? 'k' : error == ENOMEM ? 'm' : error == EINVAL ? 'i' : 'x';
  fputc(result ? letter - 'a' + 'A' : letter, stderr);
}

void check_same_as_glibc(const char* scenario) {
  const Outcome ours = run_scenario(scenario);
  const Outcome theirs = run_scenario(scenario, "LD_PRELOAD", "");
  CHECK_THAT(ours.wait_status == 0 && theirs.wait_status == 0 && ours.errors[0] != 0 &&
                 strcmp(ours.errors, theirs.errors) == 0,
             "ours (%#x):\n%s\nglibc's (%#x):\n%s", ours.wait_status, ours.errors,
             theirs.wait_status, theirs.errors);
}

void note_cancellation(const char* name, void (*call)()) {
  constexpr auto body = [](void* function) -> void* {
    pthread_cancel(pthread_self());
    reinterpret_cast<void (*)()>(function)();
    return nullptr;
  };
  void* result = nullptr;
  pthread_join(start_thread(body, reinterpret_cast<void*>(call)), &result);
  dprintf(STDERR_FILENO, "%s: %s\n", name, result == PTHREAD_CANCELED ? "cancelled" : "returned");
}

#define NOTE_CANCELLATION(...) note_cancellation(#__VA_ARGS__, [] { __VA_ARGS__; })

}  // namespace

SCENARIO(note_results) {
  for (const size_t bytes : kSizes) {
    note([=] { return malloc(bytes); });
    note([=] { return calloc(bytes, 3); });
    note([=] { return realloc(malloc(50), bytes); });
    note([=] { return realloc(malloc(20 * kMiB), bytes); });
    note([=] { return reallocarray(nullptr, bytes, 3); });
    note([=] { return valloc(bytes); });
    note([=] { return pvalloc(bytes); });
    note([=] { return operator new(bytes, std::nothrow); });
    void* object = malloc(bytes);
    note([=] { return malloc_usable_size(object); });
    note([=] { return free(object), 0; });
    for (const size_t alignment : kAlignments) {
      note([=] { return memalign(alignment, bytes); });
      note([=] { return aligned_alloc(alignment, bytes); });
      note([&] { return posix_memalign(&object, alignment, bytes); });
    }
    fputc('\n', stderr);
  }
  note([] { return malloc_trim(0), mallinfo2(), 0; });
  note([] { return mallopt(M_ARENA_MAX, 2); });
  note([] { return mallopt(M_MXFAST, INT32_MAX); });
}

SCENARIO(note_cancellations) {
  stderr = fopen("/dev/null", "we");
  setvbuf(stderr, nullptr, _IONBF, 0);
  NOTE_CANCELLATION(mallopt(M_ARENA_MAX, 2));
  NOTE_CANCELLATION(malloc_stats());
  NOTE_CANCELLATION(malloc_info(0, stderr));
  NOTE_CANCELLATION(mallinfo2(), malloc_trim(0));
  NOTE_CANCELLATION(for (int i = 0; i < 50'000; ++i) opaque(malloc(1000)));
  NOTE_CANCELLATION(for (const size_t bytes : kSizes) free(realloc(calloc(1, bytes), kMiB)));
  NOTE_CANCELLATION(free(memalign(kMiB, 1)), delete opaque(new int));
  NOTE_CANCELLATION(if (fork() == 0) _exit(0));
  NOTE_CANCELLATION(madvise(valloc(kMiB), kMiB, MADV_DONTNEED), mlock(malloc(1), 1));
  NOTE_CANCELLATION(open("/dev/null", O_RDONLY));
  NOTE_CANCELLATION(fcntl(0, F_GETFL));
  NOTE_CANCELLATION(epoll_event event; epoll_wait(epoll_create1(0), &event, 1, 10));
}

TEST(every_function_gives_the_result_and_errno_that_glibcs_does) {
  check_same_as_glibc("note_results");
}

TEST(the_cancellation_points_are_glibcs) { check_same_as_glibc("note_cancellations"); }

TEST_WITH(so_they_are_while_memory_is_short, SPILL_AT_ONCE) {
  check_same_as_glibc("note_results");
  check_same_as_glibc("note_cancellations");
}

TEST(malloc_stats_describes_our_heap) {
  const Outcome outcome = run_in_child([] {
    opaque(malloc(100 * kMiB));
    malloc_stats();
  });
  CHECK_THAT(strstr(outcome.errors, "\nin use bytes     =  10") != nullptr, "%s", outcome.errors);
}

// NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-cplusplus.*,clang-analyzer-optin.*)
