#include "scan/marker_process.h"

#include <sys/resource.h>

#include "os/thread.h"
#include "pause/helper_process.h"
#include "scan/kernel_roots.h"
#include "service/service.h"

namespace oakum {
namespace {

using scan::Ending;

// No lower: the longer it takes, the more pages the program has to copy.
constexpr int kMarkerNiceness = 5;

// It has only the keeper's descriptors to begin with. Among them are locks, and the segment.
void become_marker(const MarkerOrders& orders) {
  os::helper_process::begin(abi::kMarkerName);
  if (os::call(SYS_getppid) != orders.program.process) os::call(SYS_exit, 0);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) os::helper_process::exit_at(signal);
  os::close_all_but(orders.verdict.number(), orders.saved.file.number());
  const os::ScopedFile score("/proc/self/oom_score_adj", O_WRONLY);
  os::call(SYS_write, score.number(), "1000", 4);
}

// After the files under /proc/self are open. A seccomp filter may kill at what follows, and that
// must leave no core file.
void step_back(const MarkerOrders& orders) {
  os::call(SYS_prctl, PR_SET_DUMPABLE, 0);
  if (!orders.lowers_priority) return;
  const long niceness = 20 - os::call(SYS_getpriority, PRIO_PROCESS, 0);
  os::call(SYS_setpriority, PRIO_PROCESS, 0, niceness + kMarkerNiceness);
}

bool any_was_wiped(const scan::Mappings& mappings) {
  for (const scan::Mapping& mapping : mappings) {
    if (mapping.is_wiped && !mapping.is_droppable &&
        mapping.start != address_of(service::switches.get())) {
      return true;
    }
  }
  return false;
}

// The pause read the epoll sets that were known just before it. This finds any that were new.
void add_late_kernel_roots(MarkerOrders& orders) {
  scan::KernelRoots kernel;
  kernel.find_sets(orders.program);
  kernel.read(orders.program, orders.roots);
}

void ask_clients(const MarkerOrders& orders, scan::Marker& marker, scan::VerdictWriter& verdict) {
  for (size_t index = 0; index < orders.client_count; ++index) {
    verdict.address_to(index);
    if (orders.clients[index]->judge != nullptr) orders.clients[index]->judge(marker, verdict);
  }
}

Ending mark_snapshot(MarkerOrders& orders, scan::VerdictWriter& verdict) {
  const size_t mapped_bytes = scan::mapped_bytes();
  const os::File page_map = os::File::open("/proc/self/pagemap", O_RDONLY);
  scan::Mappings mappings;
  if (!page_map.is_open() || !scan::read_mappings(mappings)) return Ending::kRootsHidden;
  if (mapped_bytes != orders.mapped_bytes || any_was_wiped(mappings)) return Ending::kNotAllForked;
  add_late_kernel_roots(orders);
  step_back(orders);

  scan::HeapMap heap;
  if (!heap.build(mappings)) return Ending::kRootsHidden;
  heap.find_retired();
  scan::Marker marker(heap, page_map, !orders.is_quick, scan::Pace(orders.is_gentle));
  if (orders.roots.is_incomplete() || !marker.start()) return Ending::kNoMemory;
  for (const uintptr_t word : orders.roots) marker.add_root(word);
  auto add_roots = [&](uintptr_t start, uintptr_t end) { marker.add_roots(start, end); };
  if (!scan::for_each_root(mappings, page_map, add_roots)) {
    return Ending::kRootsHidden;
  }

  SnapshotSaver saver(orders.saved, orders.request_id);
  if (orders.saved.is_open()) saver.write_graph(marker);
  marker.finish();
  const bool lost_copy = orders.saved.is_open() && !saver.finish(heap);
  ask_clients(orders, marker, verdict);
  return lost_copy ? Ending::kNotSaved : Ending::kDone;
}

}  // namespace

void run_marker(MarkerOrders& orders) {
  become_marker(orders);
  scan::VerdictWriter verdict(orders.verdict, orders.secret);
  verdict.finish(mark_snapshot(orders, verdict));
  for (;;) os::call(SYS_exit, 0);
}

}  // namespace oakum
