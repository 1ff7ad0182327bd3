#include "spill/disk_space_policy.h"
#include "support/harness.h"

using oakum::kGiB;
using oakum::policy::default_spill_limit_bytes;
using oakum::policy::disk_room_bytes;

TEST(a_quarter_of_a_nodes_disk_is_spared_whatever_its_size) {
  CHECK(disk_room_bytes({2000 * kGiB, 600 * kGiB}, true) == 100 * kGiB);
  CHECK(disk_room_bytes({20 * kGiB, 5 * kGiB}, true) == 0);
  CHECK(disk_room_bytes({2000 * kGiB, 600 * kGiB}, false) == 599 * kGiB);
}

TEST(the_default_limit_suits_small_disks_and_large_ones) {
  CHECK(default_spill_limit_bytes({20 * kGiB, 19 * kGiB}) == 5 * kGiB);
  CHECK(default_spill_limit_bytes({2000 * kGiB, 600 * kGiB}) == 16 * kGiB);
}
