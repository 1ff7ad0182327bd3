#include "placement/huge_pages.h"

#include "heap/marks.h"
#include "heap/metadata.h"
#include "os/memory.h"
#include "placement/packing_policy.h"

namespace oakum::huge_pages {

os::Lock lock;

namespace {

using heap::kSliceBytes;
using policy::Packer;

constexpr size_t kHugePageBytes = policy::kBlocksInHugePage * kSliceBytes;
constexpr size_t kMostLooksPerRound = 16;
constexpr Millis kLookAgainAfter = 10 * kSecond;

struct MappedPage : policy::HugePage {
  uintptr_t start;
  Millis look_again_at;
  bool may_be_huge;
};

OAKUM_TABLE Packer packer = {};
Published<size_t> used_slices;

MappedPage* map_page() {
  auto* page = heap::metadata::create<MappedPage>();
  if (page == nullptr) return nullptr;
  page->start = os::map_anonymous(kHugePageBytes, kHugePageBytes);
  if (page->start != 0 && heap::page_map::cover(page->start, kHugePageBytes)) {
    // With huge pages set to "always", its first object would otherwise cost 2 MiB.
    os::advise(page->start, kHugePageBytes, MADV_NOHUGEPAGE);
    return page;
  }
  if (page->start != 0) os::unmap(page->start, kHugePageBytes);
  heap::metadata::destroy(page);
  return nullptr;
}

Packer::Spot find_spot(const heap::WatchedSpan& span) {
  const auto* pool = static_cast<const PlacedPool*>(span.pool);
  const abi::Lifetime lifetime = pool->lifetime.get();
  Packer::Spot spot = packer.take_gap(span.slices, lifetime, span.size_class == heap::kLargeClass);
  if (spot.page != nullptr || pool->only_fills_gaps.get()) return spot;
  const Millis now = os::monotonic_ms();
  spot = packer.take_from_open_page(span.slices, lifetime, now);
  if (spot.page != nullptr || !packer.may_add_page()) return spot;
  MappedPage* page = map_page();
  return page != nullptr ? packer.take_from_new_page(page, span.slices, lifetime, now) : spot;
}

bool claim_blocks(heap::WatchedSpan* span, bool) {
  if (span->bytes() > kHugePageBytes) return false;
  const os::Guard guard(lock);
  const Packer::Spot spot = find_spot(*span);
  if (spot.page == nullptr) return false;
  span->backing_record = spot.page;
  span->start = static_cast<MappedPage*>(spot.page)->start + spot.first_block * kSliceBytes;
  heap::page_map::assign(span->start, span->slices, span, heap::page_map::kUnowned);
  heap::marks::set(heap::Mark::kLive, span->start, span->bytes());
  used_slices.add(span->slices);
  return true;
}

// A gap takes no RAM, and is all zeroes.
void open_gap(MappedPage& page, const heap::Span& span, bool was_adopted) {
  if (page.may_be_huge) {
    // Or the kernel would fill the gap again, and would split the page only under pressure.
    os::advise(page.start, kHugePageBytes, MADV_NOHUGEPAGE);
    os::advise(span.start, span.bytes(), os::kAdviseCold);
    page.may_be_huge = false;
  }
  heap::page_map::assign(span.start, span.slices, nullptr, heap::page_map::kFreed);
  const bool is_zeroed = was_adopted ? os::restore_anonymous(span.start, span.bytes())
                                     : os::advise(span.start, span.bytes(), MADV_DONTNEED);
  if (!is_zeroed) {  // it is locked, or mappings have run out
    if (was_adopted) heap::marks::set(heap::Mark::kAdopted, span.start, span.bytes());
    __builtin_memset(pointer_to(span.start), 0, span.bytes());
  }
}

void withdraw_blocks(const heap::WatchedSpan* span) {
  const os::Guard guard(lock);
  auto* page = static_cast<MappedPage*>(static_cast<policy::HugePage*>(span->backing_record));
  const auto first_block = static_cast<uint32_t>((span->start - page->start) / kSliceBytes);
  used_slices.subtract(span->slices);
  const bool was_adopted = heap::marks::end_use(span->start, span->bytes());
  if (!packer.release({page, first_block}, span->slices, os::monotonic_ms())) {
    return open_gap(*page, *span, was_adopted);
  }
  heap::page_map::assign(page->start, policy::kBlocksInHugePage, nullptr,
                         heap::page_map::kUnmapped);
  heap::marks::end_use(page->start, kHugePageBytes);
  os::unmap(page->start, kHugePageBytes);
  heap::metadata::destroy(page);
}

// The ends of spans may never be touched, so a sixty-fourth is let pass.
bool is_all_in_ram(const MappedPage& page) {
  uint8_t resident[kHugePageBytes / os::kSmallestPageBytes] = {};
  if (os::call(SYS_mincore, page.start, kHugePageBytes, resident) != 0) return false;
  const size_t pages = kHugePageBytes / os::page_bytes();
  size_t missing = pages;
  for (size_t index = 0; index < pages; ++index) missing -= resident[index] & 1;
  return missing <= pages / 64;
}

}  // namespace

constinit const heap::Backing backing{claim_blocks, withdraw_blocks};

size_t used_bytes() { return used_slices.get() * kSliceBytes; }

void review(Millis now) {
  if (used_slices.get() == 0) return;
  const os::Guard guard(lock);
  packer.promote_overdue(now);
  // The kernel takes its time to make a huge page, so a short-lived one is not worth asking for.
  size_t looks_left = kMostLooksPerRound;
  for (auto number = static_cast<uint32_t>(abi::Lifetime::kHundredSeconds);
       number < abi::kLifetimeCount; ++number) {
    for (policy::HugePage* each = packer.first_page(static_cast<abi::Lifetime>(number));
         each != nullptr && looks_left != 0; each = each->next) {
      auto* page = static_cast<MappedPage*>(each);
      if (!page->is_full() || page->may_be_huge || now < page->look_again_at) continue;
      --looks_left;
      page->look_again_at = now + kLookAgainAfter;
      page->may_be_huge =
          is_all_in_ram(*page) && os::advise(page->start, kHugePageBytes, MADV_HUGEPAGE);
    }
  }
}

bool has_gaps_for(abi::Lifetime lifetime) {
  const os::Guard guard(lock);
  return packer.gap_blocks_for(lifetime) != 0;
}

void describe(abi::Totals& totals, abi::LifetimeClass (&classes)[abi::kLifetimeCount]) {
  const os::Guard guard(lock);
  totals.huge_pages_promoted_total = packer.counters.promoted;
  totals.huge_pages_demoted_total = packer.counters.demoted;
  totals.huge_pages_released_total = packer.counters.released;
  for (uint32_t number = 0; number < abi::kLifetimeCount; ++number) {
    classes[number].huge_page_bytes =
        packer.page_count(static_cast<abi::Lifetime>(number)) * kHugePageBytes;
  }
}

void reset_counters() {
  const os::Guard guard(lock);
  packer.counters = {};
}

}  // namespace oakum::huge_pages
