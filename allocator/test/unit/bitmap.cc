#include "base/bitmap.h"

#include "support/random.h"

using namespace oakum;
using test::Random;

namespace {

constexpr size_t kBits = 256;

// A bitmap beside the plainest model of it.
struct Pair {
  void assign_at_random(Random& random) {
    const size_t from = random.below(kBits + 1);
    const size_t count = min(random.below(random.one_in(4) ? kBits + 1 : 9), kBits - from);
    const bool value = random.one_in(2);
    size_t changed = 0;
    for (size_t index = from; index < from + count; ++index) {
      changed += model[index] != value ? 1 : 0;
      model[index] = value;
    }
    CHECK(assign_bits(words, from, count, value) == changed);
  }

  uint64_t words[kBits / 64] = {};
  bool model[kBits] = {};
};

template <typename Check>
void for_many_bitmaps(Check check) {
  Random random = Random::seeded();
  Pair pair;
  for (int count = 0; count < 20'000; ++count) {
    pair.assign_at_random(random);
    check(pair, random);
  }
}

}  // namespace

TEST(assigning_changes_just_its_range_and_counts_the_changes) {
  for_many_bitmaps([](const Pair& pair, Random&) {
    for (size_t index = 0; index < kBits; ++index) {
      CHECK(test_bit(pair.words, index) == pair.model[index]);
    }
  });
}

TEST(find_bit_gives_the_first_match_or_the_limit) {
  for_many_bitmaps([](const Pair& pair, Random& random) {
    const size_t limit = random.below(kBits + 1);
    const size_t from = random.below(limit + 1);
    const bool value = random.one_in(2);
    size_t wanted = from;
    while (wanted < limit && pair.model[wanted] != value) ++wanted;
    CHECK(find_bit(pair.words, from, limit, value) == wanted);
  });
}

TEST(find_run_gives_the_first_run_that_fits_or_the_limit) {
  for_many_bitmaps([](const Pair& pair, Random& random) {
    const size_t limit = random.below(kBits + 1);
    const size_t length = random.between(1, random.one_in(2) ? 8 : 130);
    size_t end = 0;
    size_t run = 0;
    while (end < limit && run < length) run = pair.model[end++] ? run + 1 : 0;
    CHECK(find_run(pair.words, limit, length) == (run == length ? end - length : limit));
  });
}
