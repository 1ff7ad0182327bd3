#include "placement/packing_policy.h"

namespace oakum::policy {
namespace {

// Each is a mapping, at worst.
constexpr size_t kMostHugePages = 2048;
constexpr size_t kSpareHugePages = 16;

uint32_t block_mask(uint32_t first, uint32_t blocks) {
  return static_cast<uint32_t>(((uint64_t{1} << blocks) - 1) << first);
}

// Twice the class's bound.
Millis deadline_for(abi::Lifetime lifetime, Millis now) {
  if (lifetime == abi::Lifetime::kImmortal) return 0;
  Millis allowed = 2;
  for (uint32_t step = 0; step < static_cast<uint32_t>(lifetime); ++step) allowed *= 10;
  return now + allowed;
}

}  // namespace

Packer::Spot Packer::take(HugePage* page, uint32_t blocks, bool residual) {
  uint32_t starts = ~page->live;
  for (uint32_t length = 1; length < blocks && starts != 0; ++length) starts &= starts >> 1;
  if (starts == 0) return {};
  const uint32_t first = __builtin_ctz(starts);
  page->live |= block_mask(first, blocks);
  if (residual) page->residual |= block_mask(first, blocks);
  of(page->lifetime).live_blocks += blocks;
  return {page, first};
}

size_t Packer::gap_blocks_in(const Class& of_class) {
  const size_t unopened = of_class.open != nullptr ? __builtin_popcount(~of_class.open->live) : 0;
  return of_class.page_count * kBlocksInHugePage - of_class.live_blocks - unopened;
}

size_t Packer::gap_blocks_for(abi::Lifetime lifetime) const {
  size_t blocks = 0;
  for (size_t longer = static_cast<size_t>(lifetime) + 1; longer < abi::kLifetimeCount; ++longer) {
    blocks += gap_blocks_in(classes_[longer]);
  }
  return blocks;
}

Packer::Spot Packer::take_gap(uint32_t blocks, abi::Lifetime lifetime, bool is_large_object) {
  const size_t nearest = static_cast<size_t>(lifetime) + 1;
  for (size_t step = 0; nearest + step < abi::kLifetimeCount; ++step) {
    const Class& longer =
        classes_[is_large_object ? nearest + step : abi::kLifetimeCount - 1 - step];
    if (gap_blocks_in(longer) < blocks) continue;
    for (HugePage* page = longer.pages.front(); page != nullptr; page = page->next) {
      if (page == longer.open) continue;
      if (const Spot spot = take(page, blocks, false); spot.page != nullptr) return spot;
    }
  }
  return {};
}

Packer::Spot Packer::take_from_open_page(uint32_t blocks, abi::Lifetime lifetime, Millis now) {
  HugePage* page = of(lifetime).open;
  if (page == nullptr) return {};
  const Spot spot = take(page, blocks, true);
  if (page->is_full()) close_open_page(lifetime, now);
  return spot;
}

bool Packer::may_add_page() const {
  size_t pages = 0;
  size_t live_blocks = 0;
  for (const Class& each : classes_) {
    pages += each.page_count;
    live_blocks += each.live_blocks;
  }
  return pages < min(kMostHugePages, kSpareHugePages + 4 * live_blocks / kBlocksInHugePage);
}

Packer::Spot Packer::take_from_new_page(HugePage* page, uint32_t blocks, abi::Lifetime lifetime,
                                        Millis now) {
  close_open_page(lifetime, now);
  page->live = page->residual = 0;
  page->deadline = 0;
  page->lifetime = lifetime;
  enter(page);
  of(lifetime).open = page;
  return take_from_open_page(blocks, lifetime, now);
}

void Packer::close_open_page(abi::Lifetime lifetime, Millis now) {
  HugePage*& open = of(lifetime).open;
  if (open != nullptr) open->deadline = deadline_for(lifetime, now);
  open = nullptr;
}

void Packer::enter(HugePage* page) {
  Class& own = of(page->lifetime);
  own.pages.push_back(page);
  ++own.page_count;
  own.live_blocks += __builtin_popcount(page->live);
}

void Packer::leave(HugePage* page) {
  Class& own = of(page->lifetime);
  own.pages.remove(page);
  --own.page_count;
  own.live_blocks -= __builtin_popcount(page->live);
  if (own.open == page) own.open = nullptr;
}

void Packer::reclassify(HugePage* page, int step, Millis now) {
  leave(page);
  page->lifetime = static_cast<abi::Lifetime>(static_cast<int>(page->lifetime) + step);
  page->deadline = deadline_for(page->lifetime, now);
  enter(page);
}

bool Packer::release(Spot spot, uint32_t blocks, Millis now) {
  HugePage* page = spot.page;
  page->live &= ~block_mask(spot.first_block, blocks);
  page->residual &= page->live;
  of(page->lifetime).live_blocks -= blocks;
  if (page->live == 0) {
    leave(page);
    ++counters.released;
    return true;
  }
  // What is left filled gaps, so there is a shorter class.
  if (page->residual == 0) {
    page->residual = page->live;
    reclassify(page, -1, now);
    ++counters.demoted;
  }
  return false;
}

void Packer::promote_overdue(Millis now) {
  for (const Class& each : classes_) {
    for (HugePage* page = each.pages.front(); page != nullptr;) {
      HugePage* following = page->next;
      if (page->deadline != 0 && now >= page->deadline) {
        reclassify(page, +1, now);
        ++counters.promoted;
      }
      page = following;
    }
  }
}

}  // namespace oakum::policy
