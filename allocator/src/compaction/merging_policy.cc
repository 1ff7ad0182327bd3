#include "compaction/merging_policy.h"

namespace oakum::policy {
namespace {

double ratio_of(uint64_t amount, uint64_t whole) {
  return static_cast<double>(amount) / static_cast<double>(max<uint64_t>(whole, 1));
}

}  // namespace

// A page of m objects misses a page that is a share q full with probability (1 - q)^m, which is
// about e^(-qm). Beyond qm = 3, too few pages of a run fit, even at the best of many offsets.
bool can_merge(const Occupancy& occupancy) {
  const double share = ratio_of(occupancy.parts, occupancy.pages * PageMask::kParts);
  return share <= 0.6 && share * ratio_of(occupancy.objects, occupancy.pages) <= 3;
}

size_t run_pages_for(const Occupancy& occupancy, size_t span_pages, size_t mappings_per_span) {
  constexpr uint64_t kObjectsThatFitEasily = 12;
  size_t runs = 1;
  while (4 * runs <= span_pages && 2 * runs <= mappings_per_span &&
         occupancy.objects > kObjectsThatFitEasily * runs * occupancy.spans) {
    runs *= 2;
  }
  return span_pages / runs;
}

// Filling pays until a page fits about one time in fifteen, at q = 2.6 / (m + 1.5). A run of only n
// objects can go on to where one of a thousand offsets takes it whole, at q = 6 / (n + 7).
size_t image_pages_for(const Occupancy& occupancy, size_t run_pages, size_t span_pages) {
  const double per_page = ratio_of(occupancy.objects, occupancy.pages);
  const double per_run = ratio_of(occupancy.objects * run_pages, occupancy.spans * span_pages);
  const double fill = min(max(2.6 / (per_page + 1.5), 6 / (per_run + 7)), 0.7);
  return static_cast<size_t>(ratio_of(occupancy.parts, PageMask::kParts) / fill) + run_pages;
}

void ImagePlan::begin(size_t pages) {
  __builtin_memset(taken_, 0, pages_ * sizeof *taken_);
  pages_ = min(pages, kMaxPages);
}

ImagePlan::Fit ImagePlan::place(const PageMask* run, size_t run_pages) {
  pages_ = max(pages_, run_pages);
  uint8_t live[kMaxRunPages];
  size_t live_count = 0;
  for (size_t page = 0; page < run_pages; ++page) {
    if (!run[page].empty()) live[live_count++] = page;
  }

  size_t best = 0;
  size_t fewest = live_count;
  for (size_t offset = 0; fewest != 0 && offset + run_pages <= pages_; ++offset) {
    size_t conflicts = 0;
    for (size_t index = 0; index < live_count; ++index) {
      conflicts += run[live[index]].overlaps(taken_[offset + live[index]]) ? 1 : 0;
    }
    if (conflicts >= fewest) continue;
    fewest = conflicts;
    best = offset;
  }
  if (3 * fewest > 2 * live_count && pages_ + run_pages <= kMaxPages) {
    best = pages_;
    pages_ += run_pages;
  }

  Fit fit{static_cast<uint16_t>(best), 0};
  for (size_t index = 0; index < live_count; ++index) {
    const size_t page = live[index];
    if (run[page].overlaps(taken_[best + page])) continue;
    taken_[best + page].add(run[page]);
    fit.shared |= 1U << page;
  }
  return fit;
}

size_t ImagePlan::used_pages() const {
  size_t used = 0;
  for (size_t page = 0; page < pages_; ++page) used += taken_[page].empty() ? 0 : 1;
  return used;
}

}  // namespace oakum::policy
