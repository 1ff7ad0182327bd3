#include "heap/large.h"

#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "heap/page_map.h"
#include "heap/quarantine_bitmap.h"
#include "os/memory.h"
#include "os/report.h"

namespace oakum::heap::large {
namespace {

constexpr size_t kLargestObjectBytes = size_t{1} << 47;

// Statistics only.
std::atomic<size_t> live;
std::atomic<size_t> huge;

// Only a live object's first slice is in the page map.
void publish(LargeSpan* span) { page_map::assign(span->start, 1, span, page_map::kUnowned); }
void withdraw(const LargeSpan* span) {
  page_map::assign(span->start, 1, nullptr, page_map::kUnmapped);
}

page_heap::Run map_huge(size_t bytes, size_t alignment) {
  const uintptr_t start = os::map_anonymous(bytes, max(alignment, kSliceBytes));
  if (start == 0) return {};
  if (!page_map::cover(start, kSliceBytes)) {
    os::unmap(start, bytes);
    return {};
  }
  huge.fetch_add(bytes, kRelaxed);
  return {start, true};
}

bool resize_huge(LargeSpan* span, size_t slices) {
  withdraw(span);  // first, since another thread may get the old address at once
  const size_t bytes = slices * kSliceBytes;
  const uintptr_t start = os::resize_mapping(span->start, span->bytes(), bytes, kSliceBytes);
  if (start != 0) {
    if (!page_map::cover(start, kSliceBytes)) os::die("realloc(): no memory for the page map");
    huge.fetch_add(bytes - span->bytes(), kRelaxed);
    span->start = start;
  }
  publish(span);
  return start != 0;
}

bool resize_run(const LargeSpan* span, size_t slices) {
  if (slices > span->slices) {
    return slices * kSliceBytes <= page_heap::kMaxRunBytes &&
           page_heap::extend(span->start, span->slices, slices - span->slices);
  }
  page_heap::release(span->start + slices * kSliceBytes, span->slices - slices);
  return true;
}

void destroy(LargeSpan* span, bool gave_back_pages) {
  quarantined::drop(span);
  if (span->kind == SpanKind::kHuge) {
    withdraw(span);
    os::unmap(span->start, span->bytes());
    huge.fetch_sub(span->bytes(), kRelaxed);
  } else if (gave_back_pages) {
    page_heap::discard(span->start, span->slices);
  } else {
    page_heap::release(span->start, span->slices);
  }
  metadata::destroy(span);
}

}  // namespace

LargeSpan* allocate(size_t bytes, size_t alignment, bool& fresh) {
  if (bytes > kLargestObjectBytes) return nullptr;
  auto* span = metadata::create<LargeSpan>();
  if (span == nullptr) return nullptr;
  span->slot_bytes = large_bytes_for(bytes);
  span->slices = slices_for(span->slot_bytes);
  const bool is_huge = span->bytes() > page_heap::kMaxRunBytes || alignment > kSliceBytes;
  const page_heap::Run run =
      is_huge ? map_huge(span->bytes(), alignment) : page_heap::allocate(span->slices);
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
  destroy(span, false);
}

bool resize(LargeSpan* span, size_t bytes) {
  if (bytes > kLargestObjectBytes) return false;
  bytes = large_bytes_for(bytes);
  const size_t slices = slices_for(bytes);
  if (slices != span->slices &&
      !(span->kind == SpanKind::kHuge ? resize_huge(span, slices) : resize_run(span, slices))) {
    return false;
  }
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

// In two steps, because the kernel cannot both grow a mapping and keep its old place. In between,
// a mark takes the pages for a mapping of the program's own.
bool move_pages(const Span* from, const Span* to) {
  constexpr int kKeepOldPlace = 4;  // MREMAP_DONTUNMAP
  constexpr int kToTarget = MREMAP_MAYMOVE | MREMAP_FIXED;
  const size_t bytes = from->bytes();
  if (from->kind != SpanKind::kHuge || to->kind != SpanKind::kHuge || bytes > to->bytes()) {
    return false;
  }
  const long moved =
      os::call(SYS_mremap, from->start, bytes, bytes, MREMAP_MAYMOVE | kKeepOldPlace, 0);
  if (os::failed(moved)) return false;
  if (!os::failed(os::call(SYS_mremap, moved, bytes, to->bytes(), kToTarget, to->start))) {
    return true;
  }
  // The failure may have left the target unmapped.
  if (!os::is_readable(to->start) && !os::restore_anonymous(to->start, to->bytes())) {
    os::die("realloc(): the kernel lost a mapping");
  }
  __builtin_memcpy(pointer_to(to->start), pointer_to(moved), from->slot_bytes);
  os::unmap(moved, bytes);
  return true;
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
  destroy(span, gave_back_pages);
}

bool adopt(uintptr_t start, size_t slot_bytes, uint16_t sampled_object) {
  auto* span = metadata::create<LargeSpan>();
  if (span == nullptr) return false;
  span->start = start;
  span->kind = SpanKind::kHuge;
  span->sampled = true;
  span->sampled_object = sampled_object;
  resize_adopted(span, slot_bytes);
  publish(span);
  return true;
}

void resize_adopted(LargeSpan* span, size_t slot_bytes) {
  live.fetch_add(slot_bytes - span->slot_bytes, kRelaxed);
  huge.fetch_add(slot_bytes - span->slot_bytes, kRelaxed);
  span->slot_bytes = slot_bytes;
  span->slices = slices_for(max<size_t>(slot_bytes, 1));
}

void disown(LargeSpan* span) {
  page_map::assign(span->start, 1, nullptr, page_map::kFreed);
  resize_adopted(span, 0);
  metadata::destroy(span);
}

void naturalize(LargeSpan* span) {
  huge.fetch_add(span->bytes() - span->slot_bytes, kRelaxed);
  span->sampled_object = 0;
}

size_t live_bytes() { return live.load(kRelaxed); }
size_t huge_bytes() { return huge.load(kRelaxed); }

}  // namespace oakum::heap::large
