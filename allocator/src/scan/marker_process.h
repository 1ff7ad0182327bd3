// The marker: a copy of the process, with one thread, that marks its own heap and tells the keeper.
#pragma once

#include "os/proc_thread.h"
#include "scan/scan_client.h"
#include "scan/snapshot_saver.h"

namespace oakum {

struct ScanPlan {
  static constexpr size_t kMaxClients = 4;

  const ScanClient* clients[kMaxClients];
  size_t client_count;
  bool is_quick;
  bool is_urgent;
  // Nobody waits for it. It keeps to a scan::Pace, and nothing is copied that the program has kept
  // from forks.
  bool is_gentle;
  bool must_save;
  SnapshotFile saved;  // open if it must, and could
  uint64_t request_id;
};

// The keeper fills it in, and the marker finds it in its copy.
struct MarkerOrders : ScanPlan {
  bool lowers_priority;
  os::File verdict;
  uint64_t secret;

  // From the pause.
  os::Thread program;            // one of its threads
  scan::Array<uintptr_t> roots;  // what registers and the kernel held
  size_t mapped_bytes;           // that the copy must have
};

// The first thing that the copy does.
[[noreturn]] void run_marker(MarkerOrders& orders);

}  // namespace oakum
