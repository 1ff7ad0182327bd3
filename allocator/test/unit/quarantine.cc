#include "quarantine/quarantine_policy.h"

#include "quarantine/near_words.h"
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
                .batch_bytes = up_to(42),
                .dangling_bytes = random.one_in(2) ? 0 : up_to(42),
                .took_snapshot = random.one_in(2)});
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
    const uint64_t least = max((facts.heap_bytes + facts.dangling_bytes) / 32, kLeastBatchBytes);
    CHECK(batch_bytes(facts) >= least);
    CHECK(batch_bytes(facts) <= max(least, facts.room_bytes / 4));
    CHECK(batch_bytes(facts) <= max(least, max(facts.all_bytes() / 4, 16 * kMiB)));
  });
}

TEST(dear_marks_of_a_heap_that_is_small_or_on_disk_are_not_made_for_every_megabyte) {
  Facts facts{kMiB, 0, kNoTarget, kNsPerSecond, kNsPerSecond, kGiB};
  CHECK(batch_bytes(facts) == 4 * kMiB);
  facts.took_snapshot = true;
  CHECK(batch_bytes(facts) == 16 * kMiB);
  facts.absent_bytes = kGiB - kMiB;
  CHECK(batch_bytes(facts) == kGiB / 4);
}

TEST(a_dearer_mark_never_comes_sooner) {
  for_many_situations([](Facts facts) {
    const uint64_t before = batch_bytes(facts);
    facts.mark_ns *= 2;
    CHECK(batch_bytes(facts) >= before);
  });
}

TEST(threads_are_slowed_down_before_a_slow_mark_fills_it) {
  for_many_situations([](Facts facts) {
    facts.dangling_bytes = 0;
    const uint64_t batch = batch_bytes(facts);
    CHECK(!is_full(batch + throttle_bytes(batch), facts));
  });
  CHECK(throttle_wait(64 * kKiB) == 10 && throttle_wait(640 * kKiB) >= 100);
  CHECK(throttle_wait(kGiB) == kSecond);
}

TEST(what_is_pointed_at_is_given_up_last_but_is_bounded_too) {
  for_many_situations([](Facts facts) {
    const auto at = [&](uint64_t charge, bool is_dangling) {
      facts.dangling_bytes = is_dangling ? charge : 0;
      return is_full(charge, facts);
    };
    CHECK(!at(facts.batch_bytes, true) || at(facts.batch_bytes, false));
    CHECK(at(facts.all_bytes() + kLeastBoundBytes + 1, false));
    CHECK(at(16 * facts.all_bytes() + kGiB + 1, true));
  });
}

TEST(one_failed_mark_does_not_give_up_what_is_known_to_be_pointed_at) {
  CHECK(!is_full(510 * kMiB, {kMiB, 0, kNoTarget, 0, 0, 0, 500 * kMiB}));
}

TEST(past_the_memory_target_it_fits_in_the_margin_to_the_limit) {
  CHECK(is_full(kGiB / 5, {kGiB, 0, 0, 0, 0, 0, kGiB / 5}));
  CHECK(!is_full(kGiB / 5, {kGiB, 0, 1, 0, 0, 0}));
}

TEST(a_full_quarantine_waits_for_a_marker_but_not_for_ever_or_at_any_price) {
  Facts facts{kMiB, 0, kNoTarget, 0, 0, 0};
  CHECK(may_wait(70 * kMiB, facts, kSecond, 99 * kSecond));
  CHECK(!may_wait(70 * kMiB, facts, 2 * kSecond, 99 * kSecond));
  CHECK(may_wait(70 * kMiB, facts, 14 * kSecond, 0) &&
        !may_wait(70 * kMiB, facts, 15 * kSecond, 0));
  CHECK(!may_wait(260 * kMiB, facts, 0, 0));
  facts.room_bytes = 0;
  CHECK(!may_wait(5 * kMiB, facts, 0, 0));
}

TEST(a_program_that_trims_all_the_time_spends_a_tenth_of_it_on_marks) {
  constexpr uint64_t kMarkNs = kNsPerSecond / 50;
  uint64_t paid_at_ns = 0;
  uint64_t marking_ns = 0;
  for (uint64_t now_ns = 0; now_ns < 1000 * kNsPerSecond; now_ns += kMarkNs) {
    marking_ns += may_mark_for_trim(now_ns, kMarkNs, paid_at_ns) ? kMarkNs : 0;
  }
  CHECK(marking_ns > 100 * kNsPerSecond && marking_ns < 106 * kNsPerSecond);
}

TEST(links_are_cut_only_while_what_is_held_grows) {
  CHECK(!should_cut_links(100 * kKiB, 0) && should_cut_links(200 * kKiB, 0));
  CHECK(!should_cut_links(kGiB + kMiB, kGiB) && should_cut_links(2 * kGiB, kGiB));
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

TEST(a_sweep_looks_at_every_word_near_its_batch_whatever_its_tag) {
  using scan::NearWords;
  Random random = Random::seeded();
  for (int round = 0; round < 5000; ++round) {
    const uint16_t lowest = random.below(NearWords::kLeafMask + 1);
    const uint16_t highest = min<uint64_t>(lowest + random.below(3), NearWords::kLeafMask);
    const uint64_t spread = random.between(1, 8);
    alignas(16) uint64_t words[NearWords::kMostLines * 8];
    for (uint64_t& word : words) {
      const uint64_t leaf = (lowest - spread / 2 + random.below(spread)) & NearWords::kLeafMask;
      word = (random.next() & ~(uint64_t{NearWords::kLeafMask} << 32)) | leaf << 32;
    }
    const size_t lines = random.between(1, NearWords::kMostLines);
    NearWords::List list = {};
    const size_t count = NearWords(lowest, highest).list(oakum::address_of(words), lines, list);
    size_t seen = 0;
    for (size_t index = 0; index < lines * 8; ++index) {
      const uint64_t leaf = (words[index] & scan::kAddressMask) >> 32;
      if (leaf >= lowest && leaf <= highest) CHECK(seen < count && list[seen++] == index);
    }
    CHECK(seen == count);
  }
}
