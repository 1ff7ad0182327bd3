// How long a pause takes. Fails if four mostly blocked threads stand still for 2 ms at p99.
#include <stdio.h>
#include <sys/epoll.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "pause/pausing.h"

using namespace test;

namespace {

double percentile_ms(std::vector<uint64_t>& durations_ns, size_t percent) {
  std::sort(durations_ns.begin(), durations_ns.end());
  return static_cast<double>(durations_ns[(durations_ns.size() - 1) * percent / 100]) / 1e6;
}

// Returns p99. The main thread, which only waits, is one of the threads.
double measure(const char* label, size_t thread_count, size_t pauses, void (*step)()) {
  std::atomic<bool> stopping = false;
  std::vector<std::thread> threads;
  while (threads.size() + 1 < thread_count) {
    threads.emplace_back([&] {
      while (!stopping) step();
    });
  }
  std::vector<uint64_t> still_ns;
  std::vector<uint64_t> whole_ns;
  as_keeper([&] {
    while (still_ns.size() < pauses) {
      usleep(1000);
      const auto began = std::chrono::steady_clock::now();
      const Result result = try_pause([] {});
      if (result.outcome == Ending::kUnsafe) continue;
      CHECK_THAT(result.outcome == Ending::kDone, "%s", result.reason);
      whole_ns.push_back((std::chrono::steady_clock::now() - began).count());
      still_ns.push_back(result.stood_still_ns);
    }
    stopping = true;
  });
  for (std::thread& thread : threads) thread.join();
  printf("%-26s %6zu %9.3f %9.3f %12.3f %12.3f\n", label, pauses, percentile_ms(still_ns, 50),
         percentile_ms(still_ns, 99), percentile_ms(whole_ns, 50), percentile_ms(whole_ns, 99));
  return percentile_ms(still_ns, 99);
}

void wait_for_events() {
  static const int set = epoll_create1(0);
  epoll_event event{};
  CHECK(epoll_wait(set, &event, 1, 10) == 0);
}

}  // namespace

SCENARIO(measure_pauses) {
  printf("%-26s %6s %9s %9s %12s %12s\n", "threads", "pauses", "p50 ms", "p99 ms", "call p50 ms",
         "call p99 ms");
  const double few_blocked = measure("4, mostly blocked", 4, 2000, wait_for_events);
  measure("64, mostly blocked", 64, 300, wait_for_events);
  measure("64, busy", 64, 50, [] {});
  fflush(stdout);
  CHECK_THAT(few_blocked < 2, "p99 with four threads is %.3f ms; the target is under 2",
             few_blocked);
}
