// Lifetime classes as a reader of the segment sees them, and predictions as the agent hands them
// in.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;
using abi::Lifetime;

namespace {

// Each size is used by one site, and is a slot size.
constexpr size_t kBriefBytes = 20480;
constexpr size_t kKeptBytes = 28672;

abi::SiteLifetime site_of(size_t slot_bytes) {
  const Survey& now = survey();
  for (size_t index = 0; index < now.count; ++index) {
    if (now.sites[index].slot_bytes == slot_bytes) return now.sites[index];
  }
  return {};
}

abi::SiteLifetime await_site(size_t slot_bytes) {
  abi::SiteLifetime site{};
  CHECK(eventually([&] { return (site = site_of(slot_bytes)).id != 0; }));
  return site;
}

struct ControlFile {
  abi::Control control{abi::kControlMagic, abi::kVersion, abi::Mode::kUnset};
  abi::Prediction predictions[abi::kMaxPredictions + 1] = {};

  void install(size_t count, size_t stray_bytes = 0) const {
    replace_control_file(this, sizeof control + count * sizeof *predictions + stray_bytes);
  }
};
ControlFile control_file;

void await_prediction(size_t slot_bytes, Lifetime lifetime) {
  CHECK(eventually([=] {
    const abi::SiteLifetime site = site_of(slot_bytes);
    return site.id != 0 && site.predicted == lifetime;
  }));
}

constexpr size_t kKeptCount = 256;
void* kept[kKeptCount];

// Frees a few, so that the site is not found immortal however long the test takes.
void keep_objects() {
  for (void*& object : kept) object = malloc(kKeptBytes);
  for (size_t index = 0; index < kKeptCount; index += 8) {
    free(kept[index]);
    kept[index] = nullptr;
  }
}

}  // namespace

TEST(objects_that_are_freed_at_once_are_in_the_shortest_class) {
  grow_heap();
  CHECK(eventually([] {
    for (int round = 0; round < 1000; ++round) free(opaque(malloc(kBriefBytes)));
    return site_of(kBriefBytes).measured == Lifetime::kTenMilliseconds;
  }));
  const abi::SiteLifetime site = await_site(kBriefBytes);
  CHECK(site.frame_count >= 2 && site.samples >= 3 && site.allocated_objects_total > site.samples);
}

TEST_WITH(a_routed_site_is_immortal_until_its_watched_objects_are_freed, WATCH_WITH_ROOM) {
  Leak leak(kKeptBytes);
  grow_heap();
  size_t watched_steps = 0;
  CHECK(eventually([&] {  // from one place, so that it is one site
    leak.grow(512 * kKiB);
    return backing_of(leak.newest()) != Backing::kOther && ++watched_steps == 32;
  }));
  CHECK(eventually([] { return site_of(kKeptBytes).measured == Lifetime::kImmortal; }));
  CHECK(eventually([] { return lifetime_class(Lifetime::kImmortal).live_bytes >= 16 * kMiB; }));

  for (size_t index = 0; index < leak.size(); ++index) {
    if (backing_of(leak[index]) != Backing::kOther) free(leak[index]);
  }
  CHECK(eventually([] {
    const abi::SiteLifetime site = site_of(kKeptBytes);
    return site.id != 0 && site.measured != Lifetime::kImmortal;
  }));
}

TEST_WITH(a_prediction_is_shown_and_then_scored_once, "OAKUM_MODE=observe") {
  grow_heap();
  keep_objects();
  const abi::SiteLifetime site = await_site(kKeptBytes);
  control_file.predictions[0] = {site.id, Lifetime::kTenMilliseconds, 0};
  control_file.install(1);
  await_prediction(kKeptBytes, Lifetime::kTenMilliseconds);
  CHECK(lifetime_class(Lifetime::kTenMilliseconds).predicted_bytes >= site.live_bytes / 2);

  for (void* object : kept) free(object);
  CHECK(eventually([] { return totals().predictions_wrong_total != 0; }));
  const abi::Totals later = next_totals();
  CHECK(later.predictions_wrong_total == 1 && later.predictions_exact_total == 0 &&
        later.predictions_one_off_total == 0);
}

TEST_WITH(a_damaged_control_file_changes_no_prediction, "OAKUM_MODE=observe") {
  grow_heap();
  keep_objects();
  const uint64_t id = await_site(kKeptBytes).id;
  // The last record within the limit counts. The one beyond it, and stray bytes, are not read.
  for (size_t index = 0; index < abi::kMaxPredictions; ++index) {
    control_file.predictions[index] = {id - abi::kMaxPredictions + 1 + index, Lifetime::kLonger, 0};
  }
  control_file.install(abi::kMaxPredictions, 7 + sizeof(uint64_t));
  await_prediction(kKeptBytes, Lifetime::kLonger);

  control_file.predictions[0] = {id, Lifetime::kOneSecond, 0};
  control_file.install(2);  // out of order
  next_totals();
  CHECK(lifetime_class(Lifetime::kLonger).predicted_bytes != 0);
  CHECK(lifetime_class(Lifetime::kOneSecond).predicted_bytes == 0);

  memset(&control_file.predictions[0].lifetime, 0xff, sizeof(Lifetime));
  control_file.install(1);
  await_prediction(kKeptBytes, Lifetime::kUnknown);
}
