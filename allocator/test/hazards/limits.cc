// A resource limit may stop the spilling, but never the program.
#include <malloc.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "hazards/hazard.h"
#include "support/filters.h"
#include "support/stats.h"

using namespace test;

namespace {

uint64_t mapped_bytes() { return field_of("/proc/self/status", "VmSize:") * kKiB; }

void leak_until_refused(Leak& leak, abi::SpillState cause) {
  grow_heap();
  CHECK(eventually([&] {
    leak.grow(256 * kKiB);
    return totals().spill_state == cause;
  }));
  leak.grow(4 * kMiB);
  check_child_can_rewrite(leak);
}

// The objects are chained, so that holding them takes no other memory.
void exhaust_and_recover(void* (*allocate)(size_t), size_t bytes) {
  void* chain = nullptr;
  size_t taken = 0;
  errno = 0;
  while (void* object = allocate(bytes)) {
    *static_cast<void**>(object) = chain;
    chain = object;
    CHECK_THAT((taken += bytes) < 1024 * kMiB, "the limit does not hold");
  }
  CHECK_THAT(errno == ENOMEM && taken != 0, "errno %d after %zu bytes", errno, taken);
  while (void* object = chain) {
    chain = *static_cast<void**>(object);
    free(object);
  }
}

}  // namespace

TEST_WITH(a_file_size_limit_stops_spilling_and_sends_no_signal, SPILL_AT_ONCE) {
  set_limit(RLIMIT_FSIZE, 2 * kMiB);
  Leak leak(1000);
  leak_until_refused(leak, abi::SpillState::kFileSizeLimit);
}

TEST_WITH(what_has_spilled_stays_writable_under_a_later_file_size_limit, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  set_limit(RLIMIT_FSIZE, 2 * kMiB);
  leak.rewrite(1);
  leak_until_refused(leak, abi::SpillState::kFileSizeLimit);
}

TEST_WITH(a_process_that_may_write_nothing_runs_silently, SPILL_AT_ONCE) {
  check_ends_silently(run_in_child([] {
    set_limit(RLIMIT_FSIZE, 0);
    grow_heap();
    Leak leak(1000);
    leak.grow(8 * kMiB);
    check_child_can_rewrite(leak);
  }));
}

TEST_WITH(an_address_space_limit_stops_spilling_and_loses_nothing, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  set_limit(RLIMIT_AS, mapped_bytes() + 512 * kMiB);
  leak_until_refused(leak, abi::SpillState::kNoAddressSpace);
}

TEST_WITH(every_function_gives_enomem_when_a_process_that_has_spilled_runs_out, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  set_limit(RLIMIT_AS, mapped_bytes() + 48 * kMiB);
  exhaust_and_recover(malloc, 200);
  exhaust_and_recover([](size_t bytes) { return calloc(1, bytes); }, 100 * kKiB);
  exhaust_and_recover([](size_t bytes) { return memalign(4096, bytes); }, 8 * kKiB);
  exhaust_and_recover(
      [](size_t bytes) {
        void* small = malloc(1);
        void* grown = realloc(small, bytes);
        if (grown == nullptr) free(small);
        return grown;
      },
      kMiB);
  check_child_can_rewrite(leak);
}

SCENARIO(allocate_a_little) { free(memset(opaque(&malloc)(100 * kKiB), 1, 100 * kKiB)); }

TEST(a_small_program_runs_in_16_mib_of_address_space) {
  check_ends_silently(run_in_child([] {
    set_limit(RLIMIT_AS, 16 * kMiB);
    execl("/proc/self/exe", "scenario", "allocate_a_little", nullptr);
    _exit(1);
  }));
}

TEST_WITH(a_program_that_has_nearly_all_the_mappings_allowed_can_leak_and_fork, SPILL_AT_ONCE) {
  const size_t allowed = field_of("/proc/sys/vm/max_map_count", "");
  Leak leak(1000);
  leak.grow_until_spilled();
  const size_t page = getpagesize();
  const size_t pages = allowed - mapping_count() - 200;
  auto* start = static_cast<uint8_t*>(
      mmap(nullptr, pages * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  for (size_t index = 1; index < pages; index += 2) {
    CHECK_CALL(mprotect(start + index * page, page, PROT_READ));
  }
  for (int round = 0; round < 4; ++round) {
    leak.grow(4 * kMiB);
    check_child_can_rewrite(leak);
  }
  CHECK(mapping_count() < allowed - 100);
}

namespace {

// Another process lowers the limit, so that the library has no warning.
void limit_from_outside(rlim_t most) {
  const rlimit limit{most, RLIM_INFINITY};
  const pid_t helper = vfork();  // NOLINT: a fork would make the heap private
  // NOLINTNEXTLINE(clang-analyzer-unix.Vfork): plain system calls, which write nothing
  if (helper == 0) _exit(prlimit(getppid(), RLIMIT_AS, &limit, nullptr));
  CHECK(succeeds(helper));
}

}  // namespace

TEST_WITH(a_heap_that_could_not_be_made_private_is_never_taken_to_be, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_watched();
  limit_from_outside(kMiB);
  CHECK(unshare(CLONE_FS) == 0 || errno == ENOMEM);
  limit_from_outside(RLIM_INFINITY);
  check_child_can_rewrite(leak);
}

TEST_WITH(threads_that_could_not_end_are_never_left_outside_a_filter, SPILL_AT_ONCE) {
  Filter::allow_filters();
  Filter filter(kAllowCall);
  Leak leak(1000);
  leak.grow_until_watched();
  limit_from_outside(kMiB);
  CHECK(prctl(PR_SET_SECCOMP, 2, filter.program()) == 0 || errno == ENOMEM);
  limit_from_outside(RLIM_INFINITY);
  check_no_thread_escapes_filters();
  CHECK(next_totals().spill_state != abi::SpillState::kSandboxed);
  check_child_can_rewrite(leak);
}
