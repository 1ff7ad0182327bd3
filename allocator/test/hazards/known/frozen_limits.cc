// A fork remaps the watched heap, which the kernel refuses to a process that is over its limit.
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

TEST_WITH(a_child_can_write_its_heap_though_the_data_size_is_frozen, SPILL_AT_ONCE) {
  check_forks_after_freezing(RLIMIT_DATA);
}
