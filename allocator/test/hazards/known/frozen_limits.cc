// A fork remaps the watched heap, which the kernel refuses to a process that is over its limit.
#include <sys/syscall.h>

#include "hazards/hazard.h"

using namespace test;

namespace {

// A limit below what is already in use only forbids growth.
template <typename Resource>
void check_forks_after_freezing(Resource resource) {
  Leak leak(1000);
  leak.grow_until_spilled();
  set_limit(resource, kMiB);
  check_child_can_rewrite(leak);
}

}  // namespace

TEST_WITH(a_child_can_write_its_heap_though_the_address_space_is_frozen, SPILL_AT_ONCE) {
  check_forks_after_freezing(RLIMIT_AS);
}

TEST_WITH(what_is_allocated_after_prlimit_is_the_childs_own_too, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_spilled();
  rlimit limit{field_of("/proc/self/status", "VmSize:") * kKiB + 64 * kMiB, RLIM_INFINITY};
  CHECK_CALL(prlimit(getpid(), RLIMIT_AS, &limit, nullptr));
  leak.grow(4 * kMiB);
  limit = {kMiB, kMiB};
  CHECK_CALL(syscall(SYS_prlimit64, 0, RLIMIT_AS, &limit, nullptr));
  check_child_can_rewrite(leak);
}

TEST_WITH(a_child_can_write_its_heap_though_the_data_size_is_frozen, SPILL_AT_ONCE) {
  check_forks_after_freezing(RLIMIT_DATA);
}
