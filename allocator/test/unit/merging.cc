#include "compaction/merging_policy.h"

#include <initializer_list>

#include "base/bitmap.h"
#include "support/random.h"

using namespace oakum;
using namespace oakum::policy;
using test::Random;

namespace {

constexpr size_t kSpanPages = 16;
constexpr size_t kPartBytes = 16;
constexpr size_t kMostSpans = 1024;

PageMask spans[kMostSpans][kSpanPages];
PageMask image[ImagePlan::kMaxPages];
ImagePlan plan;

Occupancy fill_span(PageMask* masks, size_t slot_bytes, uint64_t live_per_mille, Random& random) {
  uint64_t parts[kSpanPages * PageMask::kParts / 64] = {};
  Occupancy occupancy{1, 0, 0, 0};
  for (size_t slot = 0; slot < 64 * kKiB / slot_bytes; ++slot) {
    if (random.below(1000) >= live_per_mille) continue;
    ++occupancy.objects;
    occupancy.parts +=
        assign_bits(parts, slot * slot_bytes / kPartBytes, slot_bytes / kPartBytes, true);
  }
  __builtin_memcpy(masks, parts, sizeof parts);
  for (size_t page = 0; page < kSpanPages; ++page) occupancy.pages += masks[page].empty() ? 0 : 1;
  return occupancy;
}

// Plans one image and checks it. Returns the pages left, as a share of those with an object.
double merge(size_t slot_bytes, uint64_t live_per_mille, size_t mappings_per_span,
             size_t most_pages, Random& random) {
  Occupancy all{};
  size_t run_pages = 0;
  do {
    all.add(fill_span(spans[all.spans], slot_bytes, live_per_mille, random));
    run_pages = run_pages_for(all, kSpanPages, mappings_per_span);
  } while (all.spans < kMostSpans && image_pages_for(all, run_pages, kSpanPages) < most_pages);
  CHECK(kSpanPages % run_pages == 0 && run_pages >= 2);
  CHECK(kSpanPages / run_pages <= max<size_t>(mappings_per_span, 1));

  plan.begin(image_pages_for(all, run_pages, kSpanPages));
  __builtin_memset(image, 0, sizeof image);
  size_t copies = 0;
  for (size_t first = 0; first < all.spans * kSpanPages; first += run_pages) {
    const PageMask* run = &spans[first / kSpanPages][first % kSpanPages];
    const ImagePlan::Fit fit = plan.place(run, run_pages);
    CHECK(fit.offset + run_pages <= plan.pages() && plan.pages() <= ImagePlan::kMaxPages);
    CHECK(fit.shared >> run_pages == 0);
    for (size_t page = 0; page < run_pages; ++page) {
      const bool shared = (fit.shared >> page & 1) != 0;
      const bool fits = !run[page].empty() && !run[page].overlaps(image[fit.offset + page]);
      CHECK(shared == fits);
      if (shared) image[fit.offset + page].add(run[page]);
      copies += !shared && !run[page].empty() ? 1 : 0;
    }
  }
  size_t used = 0;
  for (const PageMask& page : image) used += page.empty() ? 0 : 1;
  CHECK(used == plan.used_pages() && used + copies <= all.pages);
  return static_cast<double>(used + copies) / static_cast<double>(max<uint64_t>(all.pages, 1));
}

}  // namespace

TEST(no_two_objects_ever_share_a_byte_of_an_image) {
  Random random = Random::seeded();
  for (int count = 0; count < 60; ++count) {
    merge(kPartBytes * random.between(1, 1 << random.below(8)), random.below(2 << random.below(10)),
          random.below(10), random.between(1, 400), random);
  }
}

TEST(an_image_that_is_full_stops_growing) {
  PageMask full[kSpanPages];
  __builtin_memset(full, 0xff, sizeof full);
  plan.begin(0);
  for (size_t count = 0; count < ImagePlan::kMaxPages / kSpanPages; ++count) {
    CHECK(plan.place(full, kSpanPages).shared == 0xffff);
  }
  CHECK(plan.place(full, kSpanPages).shared == 0 && plan.pages() == ImagePlan::kMaxPages);
}

TEST(a_tenth_of_64_byte_objects_needs_under_half_of_the_pages_with_two_mappings_a_span) {
  Random random = Random::seeded();
  CHECK(merge(64, 100, 2, ImagePlan::kUsualPages, random) < 0.44);
}

TEST(more_mappings_buy_a_tighter_fit) {
  Random random = Random::seeded();
  CHECK(merge(64, 100, 8, ImagePlan::kUsualPages, random) < 0.25);
}

TEST(a_few_objects_a_span_merge_many_ways) {
  Random random = Random::seeded();
  CHECK(merge(64, 4, 1, ImagePlan::kUsualPages, random) < 0.05);
}

TEST(pages_that_could_hardly_fit_together_are_not_tried) {
  Random random = Random::seeded();
  CHECK(can_merge(fill_span(spans[0], 64, 100, random)));
  for (const size_t slot_bytes : {16, 64, 1024}) {
    CHECK(!can_merge(fill_span(spans[0], slot_bytes, 800, random)));
  }
}
