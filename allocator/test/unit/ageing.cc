#include <initializer_list>

#include "support/random.h"
#include "unit/fake_slice.h"

using namespace oakum;
using policy::Action;
using policy::Phase;
using test::FakeSlice;
using test::Random;

namespace {

constexpr Millis kStaleAfter = FakeSlice::kStaleAfter;
constexpr policy::Instant kJustBeforeWrap = ~policy::Instant{0} - 30 * kSecond;

enum Weather : uint8_t { kCalm, kAnything };

// Lives of random touches and waits; with kAnything, also of forks, pressure and refusals. `check`
// sees each visit. Returns how many of them gave the action `counted`.
template <typename Check>
int live_many_lives(Weather weather, Action counted, Check check) {
  Random random = Random::seeded();
  int count = 0;
  for (int life = 0; life < 3000; ++life) {
    FakeSlice slice(random.one_in(2) ? kJustBeforeWrap : random.next());
    const uint64_t touch_rarity = uint64_t{1} << random.below(8);
    const Millis longest_wait = Millis{100} << random.below(10);
    slice.facts.site_is_growing = random.one_in(2);
    slice.facts.blind = weather == kAnything && random.one_in(4);
    for (int step = 0; step < 300; ++step) {
      slice.wait(random.below(longest_wait));
      if (random.one_in(touch_rarity)) {
        const FakeSlice::Pages pages = random.one_in(2) ? FakeSlice::kAll : 1 << random.below(16);
        random.one_in(2) ? slice.read(pages) : slice.write(pages);
      }
      slice.conditions.may_fault = !random.one_in(4);
      if (weather == kAnything) {
        if (random.one_in(100)) slice.fork();
        slice.facts.partly_shared = slice.facts.is_private && random.one_in(4);
        slice.facts.filled = random.one_in(16);
        slice.conditions.evict_after = kStaleAfter >> (random.one_in(2) ? 0 : random.below(20));
        slice.conditions.may_evict = !random.one_in(4);
        slice.conditions.may_remap = !random.one_in(4);
      }
      const bool was_private = slice.facts.is_private;
      const Action action = slice.visit();
      check(slice, was_private, action);
      count += action == counted ? 1 : 0;
    }
  }
  return count;
}

// Visits only when the policy asks, as the keeper does. Returns how long it was until it left RAM.
Millis leave_alone(FakeSlice& slice) {
  Millis left_after = 0;
  slice.visit();
  for (int visits = 0; slice.revisit_after() != 0; ++visits) {
    CHECK_THAT(visits < 50, "a cold slice keeps asking for visits");
    slice.wait(slice.revisit_after());
    slice.visit();
    if (left_after == 0 && !slice.is_in_ram()) left_after = slice.untouched_for;
  }
  CHECK(!slice.is_in_ram());
  return left_after;
}

template <typename Use>
void keep_using(FakeSlice& slice, Millis duration, Use use) {
  for (Millis spent = 0; spent < duration; spent += 100) {
    slice.wait(100);
    use();
    slice.visit();
  }
}

}  // namespace

// The kernel would throw its written pages away.
TEST(a_private_slice_is_never_unmapped_or_remapped) {
  const auto check = [](const FakeSlice&, bool was_private, Action action) {
    CHECK(!was_private || (action != Action::kUnmap && action != Action::kUnmapOnePage &&
                           action != Action::kMakePrivate));
  };
  CHECK(live_many_lives(kAnything, Action::kPageOut, check) > 100);
}

// Its file range is given back afterwards.
TEST(a_slice_is_detached_only_when_wholly_private_and_in_ram) {
  const auto check = [](const FakeSlice& slice, bool was_private, Action action) {
    CHECK(action != Action::kDetach || (was_private && !slice.facts.partly_shared &&
                                        slice.facts.resident_pages == slice.facts.pages));
  };
  CHECK(live_many_lives(kAnything, Action::kDetach, check) > 100);
}

TEST(nothing_is_evicted_or_remapped_without_leave) {
  const auto check = [](const FakeSlice& slice, bool, Action action) {
    CHECK(slice.conditions.may_evict || (action != Action::kEvict && action != Action::kPageOut));
    CHECK(slice.conditions.may_remap ||
          (action != Action::kMakePrivate && action != Action::kDetach));
  };
  CHECK(live_many_lives(kAnything, Action::kMakePrivate, check) > 100);
}

TEST(without_pressure_a_touched_slice_is_neither_evicted_nor_called_stale) {
  const auto check = [](const FakeSlice& slice, bool was_private, Action action) {
    if (was_private || (action != Action::kEvict && !slice.age.stale)) return;
    CHECK_THAT(slice.untouched_for >= kStaleAfter, "after %lu ms", slice.untouched_for);
  };
  CHECK(live_many_lives(kCalm, Action::kEvict, check) > 100);
}

TEST(a_cold_slice_leaves_ram_soon_after_it_is_stale_and_then_costs_nothing) {
  for (const policy::Instant start : {policy::Instant{0}, kJustBeforeWrap}) {
    for (const bool blind : {false, true}) {
      FakeSlice slice(start);
      slice.facts.blind = blind;
      const Millis left_after = leave_alone(slice);
      CHECK(left_after >= kStaleAfter && left_after <= kStaleAfter + kStaleAfter / 4);
      CHECK(slice.age.stale && !policy::heeds_pressure(slice.age));
    }
  }
}

TEST(a_cold_slice_still_leaves_ram_after_a_fork_or_with_no_faults_to_spare) {
  FakeSlice forked(0);
  forked.fork();
  CHECK(leave_alone(forked) <= 2 * kStaleAfter);
  FakeSlice frugal(0);
  frugal.conditions.may_fault = false;
  CHECK(leave_alone(frugal) <= 2 * kStaleAfter);
}

TEST(under_pressure_a_cold_slice_leaves_at_once_but_is_not_stale_yet) {
  FakeSlice slice(0);
  slice.conditions.evict_after = 0;
  CHECK(policy::heeds_pressure(slice.age));
  keep_using(slice, 300, [] {});
  CHECK(!slice.is_in_ram() && !slice.age.stale);
}

TEST(a_slice_that_is_always_written_is_detached_for_a_few_minor_faults) {
  FakeSlice slice(kJustBeforeWrap);
  keep_using(slice, 15 * kSecond, [&] { slice.write(FakeSlice::kAll); });
  CHECK(slice.age.phase == Phase::kDetached);
  CHECK(slice.major_faults == 0 && slice.minor_faults <= 2UL * slice.facts.pages);
}

TEST(a_slice_that_is_always_read_takes_no_major_fault_in_an_hour) {
  FakeSlice slice(0);
  keep_using(slice, 3600 * kSecond, [&] { slice.read(FakeSlice::kAll); });
  CHECK(slice.major_faults == 0 && slice.minor_faults <= 2UL * slice.facts.pages);
}

TEST(under_endless_pressure_a_hot_slice_is_evicted_ever_more_rarely) {
  FakeSlice slice(0);
  slice.conditions.evict_after = 0;
  keep_using(slice, 3600 * kSecond, [&] { slice.read(FakeSlice::kAll); });
  CHECK_THAT(slice.major_faults <= 20UL * slice.facts.pages, "%lu faults", slice.major_faults);
}

TEST(a_slice_that_a_leak_is_filling_is_left_alone_and_spills_afterwards) {
  FakeSlice slice(0);
  slice.facts.site_is_growing = slice.facts.filled = true;
  keep_using(slice, 10 * kStaleAfter, [&] { slice.write(FakeSlice::kAll); });
  CHECK(slice.minor_faults == 0 && !slice.facts.is_private);
  slice.facts.filled = false;
  CHECK(leave_alone(slice) <= 2 * kStaleAfter);
}

TEST(a_hot_slice_of_a_site_that_is_proven_to_leak_stays_shared_and_can_still_go_stale) {
  FakeSlice slice(0);
  slice.facts.must_stay_shared = true;
  for (int second = 0; second < 3600; ++second) {
    slice.wait(kSecond);
    slice.write(FakeSlice::kAll);
    CHECK(slice.visit() != Action::kMakePrivate);
  }
  leave_alone(slice);
  CHECK(slice.age.stale);
}
