#include "adoption/adoption_policy.h"
#include "service/shortage_policy.h"
#include "support/harness.h"

using namespace oakum::policy::adoption;
using oakum::kMiB;
using oakum::kSecond;
using oakum::Millis;

namespace {

constexpr Pages kAll = 0xffff;

// One slice, and a kernel that does as it is told.
struct Model {
  Action look_after(Millis elapsed) {
    conditions.now += elapsed;
    note(history, facts, conditions);
    const Action action = decide(history, facts, conditions).action;
    if (action == Action::kNone) return action;
    begin(history, action, action == Action::kDrop ? 0 : facts.own | facts.mapped, conditions.now);
    facts.is_adopted = facts.may_rewrite = true;
    facts.cached = action == Action::kAdopt ? facts.own | facts.mapped : 0;
    if (action == Action::kAdopt) facts.own = 0;
    if (action != Action::kDrop) facts.mapped = 0;
    return action;
  }

  History history{};
  Facts facts{.own = kAll,
              .borrowed = 0,
              .mapped = 0,
              .cached = 0,
              .is_adopted = false,
              .may_rewrite = false};
  Conditions conditions{.now = ~0U - 300,  // the clock wraps on the way
                        .patience = 250,
                        .is_in_danger = false,
                        .wants_more = true,
                        .may_adopt = true,
                        .may_swap = false};
};

}  // namespace

TEST(a_cold_slice_is_tried_and_then_dropped) {
  Model slice;
  CHECK(slice.look_after(0) == Action::kNone && slice.look_after(250) == Action::kAdopt);
  CHECK(slice.look_after(100) == Action::kNone && slice.look_after(150) == Action::kDrop);
  CHECK(slice.look_after(1000 * kSecond) == Action::kNone);
}

TEST(a_slice_that_is_being_filled_or_is_mostly_a_relatives_is_left) {
  Model filling;
  for (filling.facts.own = 1; filling.facts.own != kAll;) {
    filling.facts.own = filling.facts.own << 1 | 1;
    CHECK(filling.look_after(kSecond) == Action::kNone);
  }
  Model shared;
  shared.facts.own = 0x000f;
  shared.facts.borrowed = 0xfff0;
  CHECK(shared.look_after(0) == Action::kNone && shared.look_after(kSecond) == Action::kNone);
}

TEST(a_slice_that_is_always_written_is_tried_ever_less_often) {
  Model slice;
  size_t tries = 0;
  for (Millis now = 0; now < 3600 * kSecond; now += 100) {
    slice.facts.own = kAll;
    slice.facts.cached = 0;
    tries += slice.look_after(100) == Action::kAdopt ? 1 : 0;
  }
  CHECK_THAT(tries >= 3 && tries <= 12, "%zu tries in an hour", tries);
}

TEST(one_written_page_does_not_keep_its_neighbours_in_ram) {
  Model slice;
  slice.facts = {1, 0, kAll - 1, 0, true, true};
  slice.history.heat = 2;
  slice.look_after(0);
  CHECK(slice.look_after(kSecond) == Action::kPageOut);
}

TEST(swap_comes_first) {
  Model slice;
  slice.conditions.may_swap = true;
  CHECK(slice.look_after(0) == Action::kNone && slice.look_after(250) == Action::kSwap);
}

// Every five seconds the program reads all, which takes one if that had been evicted.
TEST(the_pace_holds_lost_time_under_two_percent) {
  constexpr uint64_t kStepNs = Pace::kStep * 1'000'000;
  constexpr uint64_t kSteps = uint64_t{4} * 3600;
  Pace pace;
  uint64_t lost_ns = 0;
  bool is_evicted = false;
  for (uint64_t step = 0; step < kSteps; ++step) {
    if (step % 20 == 0) is_evicted = pace.patience(false) < 4 * kSecond && pace.may_guess();
    const uint64_t lost_now = is_evicted && step % 20 < 4 ? kStepNs : 0;
    pace.step(kStepNs, kStepNs, lost_now);
    lost_ns += lost_now;
  }
  CHECK_THAT(lost_ns != 0 && lost_ns <= kSteps * kStepNs / 50, "%lu ms lost", lost_ns / 1'000'000);
  CHECK(pace.patience(true) == Pace::kPatienceInDanger);
  for (uint64_t step = 0; step < 2400; ++step) pace.step(kStepNs, kStepNs, 0);
  CHECK(pace.patience(false) == Pace::kLeastPatience && pace.may_guess());
}

// Each page that is evicted on a guess comes back after ten seconds on average, and takes 80 us.
TEST(guesses_about_warm_pages_lose_under_two_percent) {
  constexpr uint64_t kStepNs = Pace::kStep * 1'000'000, kSteps = 2400;
  Pace pace;
  uint64_t pages_out = 0;
  uint64_t lost_ns = 0;
  for (uint64_t step = 0; step < kSteps; ++step) {
    pages_out += pace.guesses_left();
    pace.note_guess(pace.guesses_left());
    const uint64_t returned = pages_out / 40;
    pages_out -= returned;
    lost_ns += returned * 80'000;
    pace.step(kStepNs, kStepNs, returned * 80'000);
  }
  CHECK_THAT(lost_ns > kSteps * kStepNs / 100 && lost_ns < kSteps * kStepNs / 50, "%lu ms lost",
             lost_ns / 1'000'000);
}

TEST(only_a_limit_that_is_near_puts_a_process_in_danger) {
  using oakum::policy::is_in_danger;
  CHECK(!is_in_danger(0, 1000 * kMiB, 1000 * kMiB) && !is_in_danger(100 * kMiB, 85 * kMiB, 0));
  CHECK(is_in_danger(100 * kMiB, 91 * kMiB, 0) && is_in_danger(100 * kMiB, 75 * kMiB, 30 * kMiB));
}

TEST(a_heap_that_takes_all_it_is_allowed_stops_short_of_its_limit_and_in_danger) {
  for (uint64_t limit = 32 * kMiB; limit <= 65536 * kMiB; limit *= 2) {
    uint64_t held = limit / 2;
    for (int look = 0; look < 100; ++look) held += oakum::policy::growth_allowance(limit, held);
    CHECK(held + 2 * kMiB < limit && oakum::policy::is_in_danger(limit, held, 0));
  }
}
