#include "spill/pace_policy.h"

#include <initializer_list>

#include "service/shortage_policy.h"
#include "support/random.h"

using namespace oakum;
using namespace oakum::policy;
using test::Random;

namespace {

constexpr Millis kStaleAfter = 120 * kSecond;

template <typename Check>
void for_many_situations(Check check) {
  Random random = Random::seeded();
  for (int count = 0; count < 100'000; ++count) {
    const uint64_t target = random.between(1, uint64_t{1} << random.between(1, 42));
    check(target, random.below(target + 1), random.below(uint64_t{1} << random.below(34)));
  }
}

// Spends whenever it may, for a thousand seconds. Returns the share of that time spent on faults.
double share_spent_with(uint64_t cpu_ns_per_second) {
  FaultBudget budget;
  uint64_t spent_ns = 0;
  for (int second = 0; second < 1000; ++second) {
    budget.earn(cpu_ns_per_second, 1'000'000'000);
    for (; budget.has_credit(); spent_ns += FaultBudget::kMajorFaultNs) {
      budget.spend(FaultBudget::kMajorFaultNs);
    }
  }
  return static_cast<double>(spent_ns) / 1e12;
}

}  // namespace

TEST(with_no_target_or_ample_room_only_stale_pages_go) {
  for_many_situations([](uint64_t target, uint64_t usage, uint64_t inflow) {
    CHECK(evict_after(0, usage, inflow, kStaleAfter) == kStaleAfter);
    CHECK(evict_after(target, usage / 4, inflow, kStaleAfter) == kStaleAfter);
  });
}

TEST(at_or_over_the_target_nothing_waits) {
  for_many_situations([](uint64_t target, uint64_t over, uint64_t inflow) {
    CHECK(evict_after(target, target + over, inflow, kStaleAfter) == 0);
  });
}

TEST(less_room_or_more_inflow_never_lengthens_the_wait) {
  for_many_situations([](uint64_t target, uint64_t usage, uint64_t inflow) {
    const Millis wait = evict_after(target, usage, inflow, kStaleAfter);
    CHECK(wait <= kStaleAfter);
    CHECK(evict_after(target, usage + target / 64 + 1, inflow, kStaleAfter) <= wait);
    CHECK(evict_after(target, usage, 2 * inflow + 1, kStaleAfter) <= wait);
  });
}

TEST(a_steady_leak_never_reaches_the_target) {
  constexpr Millis kRound = 50;
  constexpr uint64_t kBaseBytes = 100 * kMiB;
  for (const uint64_t room : {64 * kMiB, kGiB}) {
    for (const uint64_t rate : {100 * kKiB, kMiB, 30 * kMiB, 200 * kMiB}) {
      Millis oldest_age = 0;
      for (Millis now = 0; now < 3 * kStaleAfter; now += kRound) {
        oldest_age += kRound;
        const uint64_t usage = kBaseBytes + rate * oldest_age / kSecond;
        CHECK_THAT(usage < kBaseBytes + room, "at %lu bytes a second", rate);
        oldest_age = min(oldest_age, evict_after(kBaseBytes + room, usage, rate, kStaleAfter));
      }
    }
  }
}

TEST(faults_get_a_hundredth_of_the_cpu_time_and_a_little_when_idle) {
  const double busy = share_spent_with(1'000'000'000);
  CHECK(busy > 0.0099 && busy < 0.0101);
  const double idle = share_spent_with(0);
  CHECK(idle > 0.0009 && idle < 0.0011);
}

TEST(neither_credit_nor_debt_piles_up) {
  FaultBudget budget;
  budget.earn(3'600'000'000'000, 0);
  budget.spend(100'000'000);
  CHECK(!budget.has_credit());
  budget.spend(3'600'000'000'000);
  budget.earn(10'000'000'000, 0);
  CHECK(budget.has_credit());
}
