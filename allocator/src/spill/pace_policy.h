// How many faults ageing and spilling may cause.
#pragma once

#include "service/cpu_budget.h"

namespace oakum::policy {

// Holds the faults that ageing and spilling cause to 1% of the process's CPU time.
class FaultBudget {
 public:
  // Rough costs on a fast disk; the true ones cannot be seen from inside the process.
  static constexpr uint64_t kMinorFaultNs = 2'000;
  static constexpr uint64_t kMajorFaultNs = 50'000;

  // An idle process earns as if it used a tenth of a core.
  void earn(uint64_t cpu_ns, uint64_t wall_ns) { budget_.earn(max(cpu_ns, wall_ns / 10)); }
  void spend(uint64_t ns) { budget_.spent_ns = min<int64_t>(budget_.spent_ns + ns, 2 * kLimitNs); }
  bool has_credit() const { return budget_.left_ns() > 0; }

 private:
  static constexpr int64_t kLimitNs = 50'000'000;
  CpuBudget<100, kLimitNs> budget_;
};

}  // namespace oakum::policy
