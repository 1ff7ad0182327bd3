#include "stats/site_history.h"

#include <initializer_list>

#include "support/harness.h"
#include "support/random.h"

using namespace oakum;

namespace {

constexpr uint32_t kHeldRiseSeconds = 10;  // from which the agent keeps a stopped leak listed

template <typename Bytes>
uint32_t rising_seconds(uint64_t objects, Bytes bytes_at) {
  stats::History history{};
  for (uint64_t second = 1; second < 10'000; ++second) {
    history.note_height(bytes_at(second), objects, second * kSecond + second % 7);
  }
  return history.rising_seconds;
}

auto filled_for(uint64_t seconds, uint64_t bytes_per_second, double factor) {
  return [=](uint64_t second) {
    double capacity = 64 * kKiB;
    while (capacity < static_cast<double>(min(second, seconds) * bytes_per_second)) {
      capacity *= factor;
    }
    return static_cast<uint64_t>(capacity);
  };
}

}  // namespace

TEST(a_container_that_filled_for_long_has_risen_for_long) {
  for (const double factor : {1.125, 1.5, 2.0}) {
    for (const uint64_t rate : {2'000, 90'000, 2'000'000, 7'000'000}) {
      for (const uint64_t seconds : {300, 3000}) {
        const uint32_t rising = rising_seconds(1, filled_for(seconds, rate, factor));
        CHECK_THAT(rising >= seconds / 3 && rising <= 2 * seconds, "%u of %lu s", rising, seconds);
      }
    }
  }
  CHECK(rising_seconds(1, filled_for(14, 2'000'000, 2)) >= kHeldRiseSeconds);
}

TEST(a_quick_load_has_not_risen_for_long) {
  for (const double factor : {1.125, 1.5, 2.0}) {
    CHECK(rising_seconds(1, filled_for(5, 50'000'000, factor)) < kHeldRiseSeconds);
  }
  const auto grown_once = [](uint64_t second) {
    return (second < 100 ? min<uint64_t>(second, 3) : 6) * kMiB;
  };
  CHECK(rising_seconds(1, grown_once) == 4);
}

TEST(pauses_count_only_for_a_few_objects) {
  CHECK(rising_seconds(5000, filled_for(14, 2'000'000, 2)) < kHeldRiseSeconds);
}

TEST(a_buffer_for_the_largest_request_has_seldom_risen_for_long) {
  test::Random random = test::Random::seeded();
  int long_rises = 0;
  for (int count = 0; count < 1000; ++count) {
    uint64_t capacity = 64 * kKiB;
    const auto grow_to_fit = [&](uint64_t /*second*/) {
      // Requests of twice the size are a quarter as common.
      uint64_t request = 64 * kKiB;
      while (random.below(4) == 0) request *= 2;
      return capacity = max(capacity, request);
    };
    long_rises += rising_seconds(1, grow_to_fit) >= kHeldRiseSeconds ? 1 : 0;
  }
  CHECK_THAT(long_rises < 15, "%d of 1000", long_rises);
}
