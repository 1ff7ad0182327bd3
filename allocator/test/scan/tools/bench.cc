// How long a snapshot holds four mostly blocked threads still, and what its mark costs.
// Fails if the median pause for 100 MB reaches 5 ms. HEAP_MB picks the heap's size.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include <algorithm>

#include "scan/table.h"
#include "support/process.h"
#include "support/scans.h"

using namespace test;

namespace {

struct Node {
  Node* children[2];
  char payload[112];
};

Node* volatile tree;

// From one call site, so that it is routed like a leak wherever there is room to spill.
void build_tree(size_t count) {
  const Table<Node*> nodes(2 * count);
  for (size_t index = count; index-- > 0;) {
    auto* node = static_cast<Node*>(malloc(sizeof(Node)));
    CHECK(node != nullptr);
    memset(node->payload, 'x', sizeof node->payload);
    node->children[0] = nodes[2 * index + 1];
    node->children[1] = nodes[2 * index + 2];
    nodes[index] = node;
  }
  tree = nodes[0];
}

void* wait_for_events(void* /*unused*/) {
  const int set = epoll_create1(0);
  for (epoll_event event{};;) CHECK(epoll_wait(set, &event, 1, 10) == 0);
}

}  // namespace

SCENARIO(measure_scans) {
  constexpr size_t kMostScans = 9;
  const char* wanted = getenv("HEAP_MB");
  const size_t megabytes = wanted != nullptr ? strtoul(wanted, nullptr, 10) : 100;
  const size_t scans = megabytes <= 100 ? kMostScans : megabytes <= 1000 ? 3 : 1;
  build_tree(megabytes * 1'000'000 / sizeof(Node));
  for (int thread = 0; thread < 3; ++thread) start_thread(wait_for_events);
  uint64_t pauses_ns[kMostScans] = {};
  abi::Totals last{};
  for (size_t index = 0; index < scans; ++index) {
    last = scan();
    CHECK(last.reachable_bytes >= megabytes * 999'000);
    pauses_ns[index] = last.scan_pause_ns;
  }
  std::sort(pauses_ns, pauses_ns + scans);
  const uint64_t median_ns = pauses_ns[scans / 2];
  const double median_ms = static_cast<double>(median_ns) / 1e6;
  printf(
      "%6zu MB %3lu%% watched: pause %7.2f ms (median of %zu; longest %.2f), marker %6.0f ms of "
      "CPU%s\n",
      megabytes, 100 * last.watched_bytes / last.live_bytes, median_ms, scans,
      static_cast<double>(pauses_ns[scans - 1]) / 1e6,
      static_cast<double>(last.scan_cpu_ns_total) / 1e6 / static_cast<double>(last.scans_total),
      megabytes <= 100 ? "; target: a pause under 5 ms" : "");
  fflush(stdout);
  CHECK_THAT(megabytes > 100 || median_ms < 5, "the target is under 5 ms");
}
