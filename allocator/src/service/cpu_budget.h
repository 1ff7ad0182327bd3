// How much CPU time our own work may take.
#pragma once

#include "os/clock.h"

namespace oakum {

// A share of the time that the process uses. It can be overdrawn. Zeroed memory is a full budget.
template <int64_t kPerTenThousand, int64_t kMostSavedNs = 2'000'000>
struct CpuBudget {
  void earn(uint64_t used_ns) {
    spent_ns = static_cast<int64_t>(excess(spent_ns, used_ns * kPerTenThousand / 10'000));
  }
  int64_t left_ns() const { return kMostSavedNs - spent_ns; }
  // How much more the process has to use before there is something left.
  uint64_t shortfall_ns() const {
    return excess(spent_ns, kMostSavedNs) * 10'000 / kPerTenThousand;
  }

  int64_t spent_ns = 0;
};

// Returns how long `work` must rest afterwards, so as to take one part in `parts` of a core.
template <typename Work>
Millis rest_after(uint64_t parts, Work work) {
  const uint64_t began_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
  work();
  return (os::clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * parts / 1'000'000;
}

}  // namespace oakum
