// What the library must not take from the process: threads, files, signals, stack and mappings.
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

uint64_t signals_that_are(const char* key) { return field_of("/proc/self/status", key, 16); }

}  // namespace

TEST_WITH(a_short_lived_process_has_no_thread_and_no_file, SPILL_AT_ONCE) {
  const size_t descriptors = count_matches("/proc/self/fd/*");
  Leak(100).grow(kMiB);
  for (int count = 0; count < 100'000; ++count) free(malloc(1000));
  CHECK(thread_count() == 1);
  CHECK(count_matches("/proc/self/fd/*") == descriptors);
  CHECK(access(StatsPath(abi::kLoadedMarkerName).text, F_OK) == 0);
  CHECK(count_matches(StatsPath("*").text) == 1);

  grow_heap();
  CHECK(thread_count() == 3);
  CHECK(count_matches(StatsPath("*.oakum").text) == 1);
}

TEST_WITH(spilling_takes_none_of_the_programs_descriptors, SPILL_AT_ONCE) {
  const size_t descriptors = count_matches("/proc/self/fd/*");
  Leak(1000).grow_until_spilled();
  CHECK(count_matches("/proc/self/fd/*") == descriptors);
}

TEST_WITH(spilling_handles_ignores_and_blocks_no_signal, SPILL_AT_ONCE) {
  const uint64_t handled = signals_that_are("SigCgt:");
  const uint64_t ignored = signals_that_are("SigIgn:");
  const uint64_t blocked = signals_that_are("SigBlk:");
  Leak(1000).grow_until_spilled();
  CHECK(signals_that_are("SigCgt:") == handled);
  CHECK(signals_that_are("SigIgn:") == ignored);
  CHECK(signals_that_are("SigBlk:") == blocked);
}

TEST(a_signal_that_the_program_blocks_waits_for_the_program) {
  grow_heap();
  sigset_t terminate;
  sigemptyset(&terminate);
  sigaddset(&terminate, SIGTERM);
  sigprocmask(SIG_BLOCK, &terminate, nullptr);
  kill(getpid(), SIGTERM);  // fatal, if a service thread would take it
  next_totals();
  CHECK(sigwaitinfo(&terminate, nullptr) == SIGTERM);
}

TEST_WITH(a_thread_with_the_smallest_stack_can_leak, SPILL_AT_ONCE) {
  static Leak leak(1000);
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  const size_t least = PTHREAD_STACK_MIN;
  CHECK(pthread_attr_setstacksize(&small_stack, least > 16 * kKiB ? least : 16 * kKiB) == 0);
  const auto grow = [](void*) -> void* {
    leak.grow(16 * kMiB);
    return nullptr;
  };
  // A thread may be done before the service threads have routed its site.
  CHECK(eventually([&] {
    pthread_t thread{};
    CHECK(pthread_create(&thread, &small_stack, grow, nullptr) == 0);
    pthread_join(thread, nullptr);
    return next_totals().watched_bytes != 0;
  }));
  CHECK(leak.is_intact());
}

// Crash handlers, and CPython 3.13 as it reads a stack, take that line for the executable.
TEST_WITH(the_first_line_of_maps_stays_the_same, SPILL_AT_ONCE) {
  const auto lowest_mapping = [] { return field_of("/proc/self/maps", "", 16); };
  const uint64_t executable = lowest_mapping();
  CHECK(executable != 0);
  Leak(1000).grow_until_spilled();
  CHECK(lowest_mapping() == executable);
}

TEST(a_heap_full_of_holes_takes_few_mappings) {
  const size_t before = mapping_count();
  static void* objects[4000];
  for (void*& object : objects) object = malloc(40 * kKiB);
  for (size_t index = 0; index < 4000; index += 2) free(objects[index]);
  next_totals();
  next_totals();
  CHECK_THAT(mapping_count() < before + 100, "%zu mappings", mapping_count());
}

// So that setting them to "always" does not turn each touched slice into 2 MiB.
TEST(the_heap_opts_out_of_transparent_huge_pages) {
  if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) skip("the kernel has none");
  void* small = malloc(100);
  void* large = malloc(4 * kMiB);
  CHECK(mapping_has_flag(small, "nh") && mapping_has_flag(large, "nh"));
  free(small);
  free(large);
}
