#include "policy/quarantine.h"

#include "support/random.h"

using namespace oakum;
using namespace oakum::policy::quarantine;
using test::Random;

namespace {

constexpr uint64_t kNoTarget = ~uint64_t{0};
constexpr uint64_t kNsPerSecond = 1'000'000'000;

template <typename Check>
void for_many_situations(Check check) {
  Random random = Random::seeded();
  const auto up_to = [&](int bits) { return random.below(uint64_t{1} << random.below(bits)); };
  for (int count = 0; count < 100'000; ++count) {
    check(Facts{.heap_bytes = up_to(42),
                .absent_bytes = up_to(42),
                .room_bytes = random.one_in(2) ? kNoTarget : up_to(42),
                .mark_ns = up_to(40),
                .interval_ns = up_to(50),
                .batch_bytes = up_to(42)});
  }
}

// The batch that a program settles at, if a mark of its gigabyte takes a tenth of a second.
uint64_t settled_batch(uint64_t freed_per_second) {
  Facts facts{kGiB, 0, kNoTarget, kNsPerSecond / 10, 0, kLeastBatchBytes};
  for (int mark = 0; mark < 3; ++mark) {
    facts.interval_ns = facts.batch_bytes * kNsPerSecond / freed_per_second;
    facts.batch_bytes = batch_bytes(facts);
  }
  return facts.batch_bytes;
}

}  // namespace

TEST(marks_take_a_fiftieth_of_the_time_where_memory_allows) {
  CHECK(settled_batch(20 * kMiB) > 99 * kMiB && settled_batch(20 * kMiB) < 101 * kMiB);
  CHECK(settled_batch(kMiB) == kGiB / 32);
  CHECK(settled_batch(kGiB) == kGiB / 4);
}

TEST(a_batch_is_a_bounded_share_of_the_heap_and_of_the_room) {
  for_many_situations([](const Facts& facts) {
    const uint64_t least = max(facts.heap_bytes / 32, kLeastBatchBytes);
    CHECK(batch_bytes(facts) >= least);
    CHECK(batch_bytes(facts) <= max(least, min(facts.heap_bytes, facts.room_bytes) / 4));
  });
}

TEST(a_dearer_mark_never_comes_sooner) {
  for_many_situations([](Facts facts) {
    const uint64_t before = batch_bytes(facts);
    facts.mark_ns *= 2;
    CHECK(batch_bytes(facts) >= before);
  });
}

TEST(threads_are_slowed_down_before_a_slow_mark_overflows_it) {
  for_many_situations([](const Facts& facts) {
    const uint64_t batch = batch_bytes(facts);
    CHECK(!overflows(batch + throttle_bytes(batch), false, facts.heap_bytes, facts.room_bytes));
  });
}

TEST(what_is_pointed_at_is_given_up_last_but_is_bounded_too) {
  for_many_situations([](const Facts& facts) {
    const auto at = [&](uint64_t charge, bool was_marked) {
      return overflows(charge, was_marked, facts.heap_bytes, facts.room_bytes);
    };
    CHECK(!at(facts.batch_bytes, true) || at(facts.batch_bytes, false));
    CHECK(at(facts.heap_bytes + kLeastBoundBytes + 1, false));
    CHECK(at(16 * facts.heap_bytes + kGiB + 1, true));
  });
}

TEST(past_the_memory_target_it_fits_in_the_margin_to_the_limit) {
  CHECK(overflows(kGiB / 5, true, kGiB, 0) && !overflows(kGiB / 5, false, kGiB, 1));
}

TEST(an_object_without_pages_is_cheap_but_not_free) {
  CHECK(charge_for(kGiB, 0) == kGiB && charge_for(kGiB, kGiB) == kGiB / 32);
}

TEST(only_a_small_process_in_ram_stands_still_for_a_mark) {
  CHECK(fits_a_sweep({100 * kMiB, 0, 0, 0, 0, 0}, kMostSweptBytes));
  CHECK(!fits_a_sweep({kGiB, 0, 0, 0, 0, 0}, kMostSweptBytes));
  CHECK(fits_a_sweep({kGiB, 0, 0, 0, 0, 0}, kMostSweptAtNeedBytes));
  CHECK(!fits_a_sweep({kMiB, 10 * kMiB, 0, 0, 0, 0}, kMostSweptAtNeedBytes));
}

TEST(an_idle_program_is_marked_seldom_and_only_if_there_is_something_to_learn) {
  CHECK(!is_overdue(1000 * kSecond, 0, 0, 0));
  CHECK(is_overdue(10 * kSecond, 0, 16, 0) && !is_overdue(9 * kSecond, 0, 16, 0));
  CHECK(is_overdue(60 * kSecond, 0, 0, 16) && !is_overdue(59 * kSecond, 0, 0, 16));
  CHECK(!is_overdue(999 * kSecond, kNsPerSecond, 16, 0));
}
