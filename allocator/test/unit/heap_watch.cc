#include "runtimes/heap_watch_policy.h"
#include "support/random.h"

using namespace oakum;
using namespace oakum::runtimes;
using test::Random;

namespace {

constexpr Millis kHour = 3600 * kSecond;

// Follows a heap that has a young collection each second, and no whole one but those asked for.
struct Run {
  template <typename Level>
  Run(Millis length, Level level) {
    for (Millis now = kSecond; now <= length; now += kSecond) {
      const bool was_growing = policy.is_growing();
      policy.note_level(now, level(now));
      if (!policy.is_growing()) continue;
      if (!was_growing) policy.note_sampler_start(now);
      starts += was_growing ? 0 : 1;
      if (!policy.should_collect(now)) continue;
      ++requests;
      policy.note_whole_collection(now);
      policy.note_level(now, level(now));
    }
  }

  HeapWatchPolicy policy;
  int starts = 0;
  int requests = 0;
};

}  // namespace

TEST(a_level_heap_and_one_load_start_no_sampler) {
  Random random = Random::seeded();
  CHECK(Run(24 * kHour, [&](Millis) { return 100 * kMiB + random.below(8 * kMiB); }).starts == 0);
  CHECK(Run(kHour, [](Millis now) { return now < 9 * kSecond ? kMiB : 500 * kMiB; }).starts == 0);
}

TEST(a_leak_keeps_its_sampler_and_is_asked_for_few_collections) {
  Random random = Random::seeded();
  for (int count = 0; count < 20; ++count) {
    const uint64_t per_second = kKiB << random.below(10);
    const Run run(24 * kHour, [=](Millis now) { return 50 * kMiB + now / kSecond * per_second; });
    CHECK(run.starts == 1 && run.policy.is_growing() && run.requests >= 2 && run.requests <= 15);
  }
}

TEST(a_cache_that_has_filled_loses_its_sampler) {
  const Run run(2 * kHour, [](Millis now) { return min<uint64_t>(now / kSecond, 60) * kMiB; });
  CHECK(run.starts == 1 && !run.policy.is_growing() && run.requests <= 5);
  CHECK(run.policy.most_site_bytes() <= 120 * kMiB);
}

TEST(unsettled_samples_count_only_as_far_as_the_site_has_grown) {
  constexpr double kGarbage = 1e9;
  CHECK((Survivors{50, 50}.live_bytes(kGarbage, 1, kSecond, kHour) == 50));
  CHECK((Survivors{0, 50}.live_bytes(kGarbage, 25, kSecond, kHour) == 50));
  CHECK((Survivors{0, 50}.live_bytes(kGarbage, 1, 0, kHour) == 50));
  CHECK((Survivors{50, 100}.live_bytes(100, 1, kSecond, 2 * kSecond) == 200));
  CHECK((Survivors{50, 100}.live_bytes(kGarbage, 1, kSecond, 2 * kSecond) < 225));
}

TEST(a_site_whose_earlier_objects_have_gone_has_not_grown) {
  const auto bytes_after = [](double earlier_bytes, double outlasting_bytes) {
    Survivors site{};
    site.count(earlier_bytes, 0, 20);
    site.age();
    site.count(100, outlasting_bytes, 1000);
    return site.live_bytes(1e9, 1, kSecond, kSecond);
  };
  CHECK(bytes_after(50, 0) == 20);
  CHECK(bytes_after(50, 50) > 100);
  CHECK(bytes_after(0, 0) > 100);  // a new site
}
