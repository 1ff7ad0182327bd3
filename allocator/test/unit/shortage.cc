#include "service/shortage_policy.h"

#include "support/random.h"

using namespace oakum;
using namespace oakum::policy;
using test::Random;

namespace {

constexpr Millis kStart = 1000 * kSecond;

Shortage judged(const Room& room, uint64_t spilled_bytes = 0, uint64_t growth_per_second = 0) {
  Shortage shortage;
  shortage.note(room, spilled_bytes, growth_per_second, kStart);
  return shortage;
}

}  // namespace

TEST(a_steady_process_is_short_in_the_last_quarter_of_its_target) {
  CHECK(!judged(room_under_target(kGiB, 760 * oakum::kMiB)).is_short());
  CHECK(judged(room_under_target(kGiB, 770 * oakum::kMiB)).is_short());
  CHECK(judged(room_under_target(1, 1)).is_short());
}

TEST(a_quick_load_is_short_only_if_it_would_outrun_us) {
  CHECK(!judged(room_under_target(kGiB, 300 * oakum::kMiB), 0, kGiB).is_short());
  CHECK(judged(room_under_target(kGiB, 700 * oakum::kMiB), 0, kGiB).is_short());
}

TEST(a_leak_under_a_small_target_is_met_before_it_eats_into_the_margin) {
  const Room room = room_under_target(72 * oakum::kMiB, 18 * oakum::kMiB);
  CHECK(!judged(room).is_short());
  CHECK(judged(room, 0, 30 * oakum::kMiB).is_short());
}

TEST(spilling_does_not_end_the_shortage) {
  CHECK(judged(room_under_target(kGiB, 100 * oakum::kMiB), kGiB).is_short());
}

TEST(a_shortage_ends_a_while_after_its_cause) {
  Shortage shortage = judged(room_under_target(kGiB, kGiB));
  shortage.note(room_under_target(kGiB, 0), 0, 0, kStart + kSecond);
  CHECK(shortage.is_short());
  shortage.note(room_under_target(kGiB, 0), 0, 0, kStart + 11 * kSecond);
  CHECK(!shortage.is_short() && !shortage.is_in_sight());
}

TEST(with_no_target_it_is_the_machine_that_runs_out) {
  CHECK(!judged(room_on_machine(20 * kGiB, 3 * kGiB)).is_short());
  CHECK(judged(room_on_machine(20 * kGiB, kGiB)).is_short());
  CHECK(!judged(room_on_machine(0, 0), 0, 10 * kGiB).is_in_sight());
}

TEST(taking_what_is_spare_never_makes_a_process_short) {
  Random random = Random::seeded();
  for (int count = 0; count < 100'000; ++count) {
    const uint64_t target = random.between(1, uint64_t{1} << random.between(1, 42));
    const uint64_t usage = random.below(target + 1);
    const uint64_t growth = random.below(uint64_t{1} << random.below(34));
    const Shortage before = judged(room_under_target(target, usage), 0, growth);
    CHECK(before.is_in_sight() || !before.is_short());
    if (before.is_in_sight()) continue;
    CHECK(
        !judged(room_under_target(target, usage + before.spare_bytes() - 1), 0, growth).is_short());
  }
}
