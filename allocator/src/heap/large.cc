#include "heap/large.h"

#include "heap/marks.h"
#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "heap/page_map.h"
#include "heap/quarantine_bitmap.h"
#include "os/remap.h"
#include "os/report.h"
#include "os/spare_memory.h"

namespace oakum::heap::large {
namespace {

constexpr size_t kLargestObjectBytes = size_t{1} << 47;
// The cache may always keep this much, or each growth of a small heap would cost a system call.
constexpr size_t kLeastCacheBytes = kMiB;

// Only hints, so any thread may set them.
Published<size_t> peak_held_bytes;
Published<size_t> last_resident_bytes;

// Statistics only.
std::atomic<size_t> live;
std::atomic<size_t> huge;

// Only a live object's first slice is in the page map.
void publish(LargeSpan* span) {
  page_map::assign(span->start, 1, span, page_map::kUnowned);
  marks::set(Mark::kLive, span->start, span->bytes());
}
void withdraw(const LargeSpan* span) {
  page_map::assign(span->start, 1, nullptr, page_map::kUnmapped);
}

// Keeps pauses away from an object whose mappings are about to move. False if they map the spill
// file already: the kernel would grow such a mapping over other slices' places.
bool hold_still(const Span* span) {
  marks::clear(Mark::kLive, span->start, span->bytes());
  if (!marks::any(Mark::kAdopted, span->start, span->bytes())) return true;
  marks::set(Mark::kLive, span->start, span->bytes());
  return false;
}

page_heap::Run map_huge(size_t bytes, size_t alignment) {
  const uintptr_t start = os::map_anonymous(bytes, max(alignment, kSliceBytes));
  if (start == 0) return {};
  if (!page_map::cover(start, bytes)) {
    os::unmap(start, bytes);
    return {};
  }
  huge.fetch_add(bytes, kRelaxed);
  return {start, true};
}

// The kernel refuses this advice for locked memory, and it changes no byte.
bool may_be_locked(uintptr_t page) { return !os::advise(page, os::page_bytes(), os::kAdviseCold); }

// Returns how many of its first slices the cache has taken. Like glibc, this reuses no mapping of
// over 32 MiB. But one that grew out of the cache gives back what it took, or the next would start
// with nothing.
size_t cache_mapping(const LargeSpan* span) {
  const size_t slices =
      span->bytes() <= page_heap::kRegionBytes ? span->slices : span->borrowed_slices;
  const bool is_taken = span->is_cacheable && !span->is_vacated &&
                        slices * kSliceBytes >= kRemapFromBytes &&
                        page_heap::has_room_for_region(slices) && !may_be_locked(span->start) &&
                        page_heap::take_over(span->start, slices);
  return is_taken ? slices : 0;
}

// Over half a region, an object may waste the rest. It gets a run only while buffers come and go,
// since mappings of every size would leave the cache in pieces.
bool suits_a_region(size_t slices) {
  const size_t bytes = slices * kSliceBytes;
  return bytes <= page_heap::kMaxRunBytes ||
         (page_heap::idle_bytes() >= bytes / 2 && page_heap::has_room_for_region(slices));
}

// An object's pages leave it in three ways only: give_up(), grow_mapping() and move_pages().
// This one takes the slices from `first` on, for the cache or the kernel.
void give_up(const LargeSpan* span, size_t first) {
  const uintptr_t start = span->start + first * kSliceBytes;
  const size_t slices = span->slices - first;
  // A guard page, a lock or advice that the program has left there must not reach the next object.
  const bool is_altered = marks::any(Mark::kLeftAlone, start, slices * kSliceBytes);
  if (span->kind == SpanKind::kLarge) {
    // The keeper restores an adopted run.
    const bool is_renewed = is_altered &&
                            !marks::any(Mark::kAdopted, start, slices * kSliceBytes) &&
                            os::restore_anonymous(start, slices * kSliceBytes);
    return span->is_vacated || is_renewed ? page_heap::discard(start, slices)
                                          : page_heap::release(start, slices);
  }
  if (first == 0) withdraw(span);
  huge.fetch_sub(slices * kSliceBytes, kRelaxed);
  const bool was_adopted = marks::end_use(start, slices * kSliceBytes);
  const size_t cached = first != 0 || was_adopted || is_altered ? 0 : cache_mapping(span);
  if (cached != slices) os::unmap(start + cached * kSliceBytes, (slices - cached) * kSliceBytes);
}

bool grow_mapping(LargeSpan* span, size_t slices) {
  if (!hold_still(span)) return false;
  const bool is_left_alone = marks::any(Mark::kLeftAlone, span->start, span->bytes());
  // First, since another thread may get the old address at once.
  withdraw(span);
  marks::end_use(span->start, span->bytes());
  const size_t bytes = slices * kSliceBytes;
  const uintptr_t start = os::resize_mapping(span->start, span->bytes(), bytes, kSliceBytes);
  if (start != 0) {
    if (!page_map::cover(start, bytes)) os::die("realloc(): no memory for the page map");
    huge.fetch_add(bytes - span->bytes(), kRelaxed);
    span->start = start;
  }
  if (is_left_alone) marks::set(Mark::kLeftAlone, span->start, start != 0 ? bytes : span->bytes());
  publish(span);
  return start != 0;
}

bool grow(LargeSpan* span, size_t slices) {
  return span->kind == SpanKind::kHuge
             ? grow_mapping(span, slices)
             : page_heap::extend(span->start, span->slices, slices - span->slices);
}

}  // namespace

void destroy(LargeSpan* span) {
  quarantined::drop(span);
  give_up(span, 0);
  metadata::destroy(span);
}

LargeSpan* allocate(size_t bytes, size_t alignment, bool wants_mapping, bool& fresh) {
  if (bytes > kLargestObjectBytes) return nullptr;
  auto* span = metadata::create<LargeSpan>();
  if (span == nullptr) return nullptr;
  span->slot_bytes = large_bytes_for(bytes);
  span->slices = slices_for(span->slot_bytes);
  span->is_cacheable = alignment <= kSliceBytes;  // or the next such object could not use it
  const bool may_be_huge = wants_mapping || !span->is_cacheable || !suits_a_region(span->slices);
  page_heap::Run run{};
  if (span->is_cacheable) {
    run = may_be_huge ? page_heap::allocate_idle(span->slices, wants_mapping)
                      : page_heap::allocate(span->slices);
  }
  bool is_huge = may_be_huge && run.start == 0;
  if (is_huge) run = map_huge(span->bytes(), alignment);
  // Under RLIMIT_AS, the regions may have all the room that is left.
  if (is_huge && run.start == 0 && span->is_cacheable && span->bytes() <= page_heap::kRegionBytes) {
    run = page_heap::allocate(span->slices);
    is_huge = false;
  }
  if (run.start == 0) {
    metadata::destroy(span);
    return nullptr;
  }
  fresh = run.fresh;
  span->start = run.start;
  span->kind = is_huge ? SpanKind::kHuge : SpanKind::kLarge;
  publish(span);
  live.fetch_add(span->slot_bytes, kRelaxed);
  return span;
}

void release(LargeSpan* span) {
  live.fetch_sub(span->slot_bytes, kRelaxed);
  destroy(span);
}

// A pointer just past the object's end stays within the slot.
void stagger(LargeSpan* span, size_t bytes) {
  const size_t steps = excess(span->slot_bytes, bytes + 1) / kOffsetStepBytes;
  if (steps != 0)
    span->offset = (1 + (mix_bits(span->start) >> 48) * steps / 65536) * kOffsetStepBytes;
}

bool resize(LargeSpan* span, size_t bytes) {
  if (bytes > kLargestObjectBytes) return false;
  bytes = large_bytes_for(bytes);
  const size_t slices = slices_for(bytes);
  if (slices > span->slices && !grow(span, slices)) return false;
  if (slices < span->slices) give_up(span, slices);
  if (slices > span->slices)
    marks::set(Mark::kLive, span->end(), (slices - span->slices) * kSliceBytes);
  live.fetch_add(bytes - span->slot_bytes, kRelaxed);
  span->slot_bytes = bytes;
  span->slices = slices;
  return true;
}

void resize_within(LargeSpan* span, size_t bytes) {
  bytes = large_bytes_for(bytes);
  OAKUM_ASSERT(bytes <= span->bytes());
  live.fetch_add(bytes - span->slot_bytes, kRelaxed);
  span->slot_bytes = bytes;
}

bool may_move_pages(const LargeSpan* from, const LargeSpan* to) {
  return to->kind == SpanKind::kHuge && to->sampled_object == 0 && from->sampled_object == 0 &&
         from->bytes() <= to->bytes() && !os::spare_memory.contains(to->start);
}

bool move_pages(LargeSpan* from, LargeSpan* to) {
  if (!may_move_pages(from, to)) return false;
  // The move would unlock all of the mapping that it comes from, which a run shares with others.
  if (from->kind == SpanKind::kLarge && may_be_locked(from->start)) return false;
  if (marks::any(Mark::kLeftAlone, from->start, from->bytes())) {
    marks::set(Mark::kLeftAlone, to->start, to->bytes());
  }
  const bool is_moved =
      hold_still(from) && hold_still(to) &&
      os::move_and_leave(from->start, from->bytes(), to->start, to->bytes()) != os::Moved::kNothing;
  publish(to);
  from->is_vacated = is_moved;
  if (is_moved) to->offset = from->offset;
  if (is_moved && from->kind == SpanKind::kLarge) to->borrowed_slices = from->slices;
  return is_moved;
}

// Pages that are cached while the program holds more than ever would add to its peak. Below that,
// they are what lets buffers of many sizes come and go without a fault.
void trim_cache() {
  const size_t held = page_heap::used_bytes() + huge_bytes();
  const size_t idle = page_heap::idle_bytes();
  const size_t growth = excess(held + idle, last_resident_bytes.get());
  const bool is_peak = held > peak_held_bytes.get();
  if (is_peak) peak_held_bytes.set(held);
  if (growth != 0) {
    const size_t limit = max(kLeastCacheBytes, is_peak ? 0 : page_heap::idle_limit_bytes());
    page_heap::return_some_idle(min(growth, excess(idle, limit)));
  }
  last_resident_bytes.set(held + page_heap::idle_bytes());
}

bool publish_all_slices(LargeSpan* span) {
  if (span->kind == SpanKind::kHuge && !page_map::cover(span->start, span->bytes())) return false;
  page_map::assign(span->start, span->slices, span, page_map::kUnowned);
  return true;
}

bool give_back_pages(const LargeSpan* span) {
  return os::advise(span->start + os::page_bytes(), span->bytes() - os::page_bytes(),
                    MADV_DONTNEED);
}

void count_quarantined(size_t bytes) { live.fetch_sub(bytes, kRelaxed); }

void release_quarantined(LargeSpan* span, bool gave_back_pages) {
  page_map::assign(span->start, span->slices, nullptr, page_map::kUnowned);
  span->is_vacated = gave_back_pages;
  destroy(span);
}

bool enter_sampled(uintptr_t start, size_t slot_bytes, uint16_t sampled_object) {
  auto* span = metadata::create<LargeSpan>();
  if (span == nullptr) return false;
  span->start = start;
  span->kind = SpanKind::kHuge;
  span->sampled = true;
  span->sampled_object = sampled_object;
  resize_sampled(span, slot_bytes);
  publish(span);
  return true;
}

void resize_sampled(LargeSpan* span, size_t slot_bytes) {
  live.fetch_add(slot_bytes - span->slot_bytes, kRelaxed);
  huge.fetch_add(slot_bytes - span->slot_bytes, kRelaxed);
  const size_t kept = slices_for(max<size_t>(slot_bytes, 1)) * kSliceBytes;
  marks::end_use(span->start + kept, excess(span->bytes(), kept));
  span->slot_bytes = slot_bytes;
  span->slices = kept / kSliceBytes;
}

void disown(LargeSpan* span) {
  page_map::assign(span->start, 1, nullptr, page_map::kFreed);
  marks::end_use(span->start, kSliceBytes);
  resize_sampled(span, 0);
  metadata::destroy(span);
}

void naturalize(LargeSpan* span) {
  huge.fetch_add(span->bytes() - span->slot_bytes, kRelaxed);
  span->sampled_object = 0;
}

size_t live_bytes() { return live.load(kRelaxed); }
size_t huge_bytes() { return huge.load(kRelaxed); }

}  // namespace oakum::heap::large
