#include "placement/packing_policy.h"

#include "support/random.h"

using namespace oakum;
using namespace oakum::policy;
using abi::Lifetime;
using test::Random;

namespace {

struct Block {
  Packer::Spot spot;
  uint32_t size;
  Lifetime lifetime;
  Millis dies_at;
};

// Places blocks in the order that the runtime does, by a clock of its own.
struct FakeHeap {
  FakeHeap() {
    for (HugePage& page : records) unused.push_back(&page);
  }

  Block take(uint32_t size, Lifetime lifetime, bool is_large = true) {
    Packer::Spot spot = packer.take_gap(size, lifetime, is_large);
    if (spot.page == nullptr) spot = packer.take_from_open_page(size, lifetime, now);
    if (spot.page == nullptr && packer.may_add_page()) {
      spot = packer.take_from_new_page(unused.pop_front(), size, lifetime, now);
      ++pages;
    }
    return {spot, size, lifetime, 0};
  }

  bool give_back(const Block& block) {
    if (!packer.release(block.spot, block.size, now)) return false;
    unused.push_back(block.spot.page);
    --pages;
    return true;
  }

  // Leaves a closed page whose second half is a gap.
  Block half_full_page(Lifetime lifetime) {
    const Block kept = take(16, lifetime);
    give_back(take(16, lifetime));
    return kept;
  }

  void wait(Millis time) { packer.promote_overdue(now += time); }

  Packer packer;
  HugePage records[2048] = {};
  List<HugePage> unused;
  size_t pages = 0;
  Millis now = 1;
};

Millis bound_of(Lifetime lifetime) {
  Millis bound = 1;
  for (uint32_t step = 0; step < static_cast<uint32_t>(lifetime); ++step) bound *= 10;
  return bound;
}

uint32_t bits_of(const Block& block) {
  return static_cast<uint32_t>(((uint64_t{1} << block.size) - 1) << block.spot.first_block);
}

// Blocks of the first four classes come and go at random. Returns the packer's counters.
Packer::Counters walk(Random& random, uint64_t mispredicted_one_in) {
  static FakeHeap heap;
  static Block blocks[400];
  for (Millis step = 0; step < 60'000; ++step) {
    heap.wait(1);
    for (Block& block : blocks) {
      if (block.spot.page == nullptr || block.dies_at > heap.now) continue;
      heap.give_back(block);
      block = {};
    }
    Block& block = blocks[random.below(400)];
    if (step >= 45'000 || block.spot.page != nullptr) continue;
    const auto predicted = static_cast<Lifetime>(random.between(1, 4));
    const bool wrong = mispredicted_one_in != 0 && random.one_in(mispredicted_one_in);
    const Lifetime truth = wrong ? static_cast<Lifetime>(random.between(1, 4)) : predicted;
    const Block taken = heap.take(random.between(1, 12), predicted, random.one_in(2));
    if (taken.spot.page == nullptr) continue;
    const HugePage& page = *taken.spot.page;
    uint32_t others = 0;
    for (const Block& other : blocks) others |= other.spot.page == &page ? bits_of(other) : 0;
    CHECK(taken.spot.first_block + taken.size <= kBlocksInHugePage);
    CHECK((others & bits_of(taken)) == 0 && page.live == (others | bits_of(taken)));
    CHECK(page.residual != 0 && (page.residual & ~page.live) == 0);
    CHECK((page.residual & bits_of(taken)) != 0 ? predicted == page.lifetime
                                                : predicted < page.lifetime);
    block = taken;
    block.dies_at = heap.now + random.below(bound_of(truth));
  }
  CHECK(heap.pages == 0 && heap.packer.gap_blocks_for(Lifetime::kUnknown) == 0);
  return heap.packer.counters;
}

}  // namespace

TEST(classes_fill_pages_of_their_own_in_order) {
  FakeHeap heap;
  const Block first = heap.take(4, Lifetime::kHundredSeconds);
  const Block shorter = heap.take(4, Lifetime::kOneSecond);
  const Block second = heap.take(4, Lifetime::kHundredSeconds);
  CHECK(second.spot.page == first.spot.page && second.spot.first_block == 4);
  CHECK(shorter.spot.page != first.spot.page);
}

TEST(a_gap_goes_only_to_a_shorter_class) {
  FakeHeap heap;
  const HugePage* page = heap.half_full_page(Lifetime::kTenSeconds).spot.page;
  CHECK(heap.packer.gap_blocks_for(Lifetime::kOneSecond) == 16);
  CHECK(heap.packer.gap_blocks_for(Lifetime::kTenSeconds) == 0);
  CHECK(heap.take(1, Lifetime::kHundredSeconds).spot.page != page);
  CHECK(heap.take(1, Lifetime::kTenSeconds).spot.page != page);
  CHECK(heap.take(17, Lifetime::kOneSecond).spot.page != page);
  CHECK(heap.take(16, Lifetime::kOneSecond).spot.page == page);
}

TEST(large_objects_prefer_the_nearest_class_and_spans_the_longest) {
  FakeHeap heap;
  const HugePage* nearest = heap.half_full_page(Lifetime::kTenSeconds).spot.page;
  const HugePage* longest = heap.half_full_page(Lifetime::kImmortal).spot.page;
  CHECK(heap.take(1, Lifetime::kOneSecond, true).spot.page == nearest);
  CHECK(heap.take(1, Lifetime::kOneSecond, false).spot.page == longest);
}

TEST(a_page_moves_down_when_its_residual_blocks_are_gone_and_is_released_when_empty) {
  FakeHeap heap;
  const Block residual = heap.half_full_page(Lifetime::kHundredSeconds);
  const Block filler = heap.take(2, Lifetime::kOneSecond);
  CHECK(filler.spot.page != nullptr && filler.spot.page == residual.spot.page);
  const HugePage& page = *filler.spot.page;
  CHECK(!heap.give_back(residual));
  CHECK(page.lifetime == Lifetime::kTenSeconds && page.residual == page.live);
  CHECK(page.deadline == heap.now + 20 * kSecond && heap.packer.counters.demoted == 1);
  CHECK(heap.give_back(filler) && heap.packer.counters.released == 1);
}

TEST(a_closed_page_moves_up_at_each_deadline_until_it_is_immortal) {
  FakeHeap heap;
  const Block first = heap.take(31, Lifetime::kOneSecond);
  CHECK(first.spot.page != nullptr);
  const HugePage& page = *first.spot.page;
  heap.wait(60 * kSecond);
  CHECK(page.lifetime == Lifetime::kOneSecond);
  heap.take(1, Lifetime::kOneSecond);
  heap.wait(2 * kSecond - 1);
  CHECK(page.lifetime == Lifetime::kOneSecond);
  heap.wait(1);
  CHECK(page.lifetime == Lifetime::kTenSeconds);
  for (int round = 0; round < 9; ++round) heap.wait(100'000 * kSecond);
  CHECK(page.lifetime == Lifetime::kImmortal && heap.packer.counters.promoted == 5);
}

TEST(pages_that_are_mostly_gaps_are_not_added_to_without_end) {
  FakeHeap heap;
  while (heap.take(1, Lifetime::kImmortal).spot.page != nullptr) {
    heap.give_back(heap.take(31, Lifetime::kImmortal));
    CHECK(heap.pages < 20);
  }
}

TEST(with_right_classes_no_deadline_is_missed_and_every_page_is_released) {
  Random random = Random::seeded();
  const Packer::Counters counters = walk(random, 0);
  CHECK(counters.promoted == 0 && counters.released > 100);
}

TEST(with_wrong_classes_pages_are_corrected_and_every_one_is_released) {
  Random random = Random::seeded();
  const Packer::Counters counters = walk(random, 2);
  CHECK(counters.promoted != 0 && counters.demoted != 0);
}
