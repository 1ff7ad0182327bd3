// How long the pauses that merge a sparse heap take, with four mostly blocked threads.
#include <stdio.h>
#include <sys/epoll.h>

#include "compaction/sparse_heap.h"

using namespace test;

namespace {

void* wait_for_events(void*) {
  const int set = epoll_create1(0);
  for (epoll_event event{};;) CHECK(epoll_wait(set, &event, 1, 10) == 0);
}

}  // namespace

SCENARIO(measure_merging_pauses) {
  for (int thread = 1; thread < 4; ++thread) start_thread(wait_for_events);
  SparseHeap heap(256, 384 * kMiB);
  heap.thin_out();
  const uint64_t began_ms = next_totals().uptime_ms;
  const abi::Totals end = await_merge(heap);
  heap.check_all();
  const uint64_t pauses = end.pauses_total + end.pauses_abandoned_total;
  const double paused_ms = static_cast<double>(end.paused_ns_total) / 1e6;
  printf(
      "%lu merging pauses: %lu took 2 ms or more (target: under 1%%); mean %.2f ms, longest %.2f; "
      "%.1f%% of the time\n",
      pauses, end.long_pauses_total, paused_ms / static_cast<double>(pauses),
      static_cast<double>(end.longest_pause_ns) / 1e6,
      100 * paused_ms / static_cast<double>(end.uptime_ms - began_ms));
  fflush(stdout);
  CHECK(100 * end.long_pauses_total < pauses);
}
