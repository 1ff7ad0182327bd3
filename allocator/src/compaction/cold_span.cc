#include "compaction/cold_span.h"

#include "heap/marks.h"
#include "spill/slice_table.h"

namespace oakum {
namespace {

// Calls visit(first, end) with the offsets of each run of live slots.
template <typename Visit>
void for_each_live_run(const LiveSlots& slots, Visit visit) {
  for (size_t slot = 0;
       (slot = find_bit(slots.free_bits, slot, slots.carved, false)) != slots.carved;) {
    const size_t end = find_bit(slots.free_bits, slot, slots.carved, true);
    visit(slot * slots.span->slot_bytes, end * slots.span->slot_bytes);
    slot = end;
  }
}

}  // namespace

PageSet LiveSlots::pages() const {
  const int shift = __builtin_ctzll(os::page_bytes());
  PageSet live = 0;
  for_each_live_run(*this, [&](size_t first, size_t end) {
    assign_bits(&live, first >> shift, ((end - 1) >> shift) + 1 - (first >> shift), true);
  });
  return live;
}

policy::Occupancy LiveSlots::describe(policy::PageMask* masks) const {
  constexpr size_t kParts = policy::PageMask::kParts;
  const int shift = __builtin_ctzll(os::page_bytes() / kParts);
  __builtin_memset(masks, 0, pages_per_slice() * sizeof *masks);
  policy::Occupancy occupancy{1, 0, 0, 0};
  size_t live_bytes = 0;
  for_each_live_run(*this, [&](size_t first, size_t end) {
    live_bytes += end - first;
    const size_t end_part = ((end - 1) >> shift) + 1;
    for (size_t part = first >> shift; part < end_part;) {
      const size_t count = min(end_part - part, kParts - part % kParts);
      occupancy.parts += assign_bits(masks[part / kParts].words, part % kParts, count, true);
      part += count;
    }
  });
  occupancy.objects = live_bytes / span->slot_bytes;
  for (size_t page = 0; page < pages_per_slice(); ++page) {
    occupancy.pages += masks[page].empty() ? 0 : 1;
  }
  return occupancy;
}

// Only the keeper destroys a watched span, and its range never uses the address again.
bool ColdSpan::is_dead() const {
  return watched ? heap::page_map::span_of(start) != span : span == nullptr;
}

os::Lock* ColdSpan::lock() const {
  if (!watched) return &heap::shelf::lock;
  return is_dead() ? nullptr : &static_cast<heap::WatchedSpan*>(span)->pool->lock;
}

bool ColdSpan::read_slots(LiveSlots& slots) const {
  if (watched) {
    const auto* holder = static_cast<const heap::WatchedSpan*>(span);
    if (is_dead() || holder->freed_count == 0) return false;
    slots = {holder, holder->freed, holder->capacity};
  } else {
    if (!shelved.load()) return false;
    const auto* holder = static_cast<const heap::SmallSpan*>(span);
    slots = {holder, holder->free_bits, holder->carved};
  }
  return true;
}

bool ColdSpan::is_left_alone() const {
  return heap::marks::has(heap::Mark::kLeftAlone, start) ||
         heap::marks::has(heap::Mark::kAdopted, start);
}

}  // namespace oakum
