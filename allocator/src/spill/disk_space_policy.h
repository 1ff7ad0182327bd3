// How much of a disk spill files may take.
#pragma once

#include "base/basics.h"

namespace oakum::policy {

struct DiskSpace {
  uint64_t total_bytes;
  uint64_t available_bytes;
};

// What all spill files together may still take. The kubelet evicts pods once 10 or 15% of a node's
// disk is free, and cannot see our files to blame their owners. Stopping at 25% leaves the node's
// other pods a tenth of the disk to grow into.
constexpr uint64_t disk_room_bytes(const DiskSpace& disk, bool is_on_kubernetes) {
  return excess(disk.available_bytes,
                is_on_kubernetes ? disk.total_bytes / 4 : min(disk.total_bytes / 10, kGiB));
}

// For a process that was given no spill limit.
constexpr uint64_t default_spill_limit_bytes(const DiskSpace& disk) {
  return round_down(min(disk.total_bytes / 4, 16 * kGiB), kMiB);
}

}  // namespace oakum::policy
