#include "heap/large.h"

#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "heap/page_map.h"
#include "os/memory.h"
#include "os/report.h"

namespace oakum::heap::large {
namespace {

constexpr size_t kLargestObjectBytes = size_t{1} << 47;

// Statistics only.
std::atomic<size_t> live;
std::atomic<size_t> huge;

// Only an object's first slice is in the page map.
void publish(LargeSpan* span) { page_map::assign(span->start, 1, span, page_map::kUnowned); }
void withdraw(const LargeSpan* span) {
  page_map::assign(span->start, 1, nullptr, page_map::kUnowned);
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
  if (span->kind == SpanKind::kHuge) {
    withdraw(span);
    os::unmap(span->start, span->bytes());
    huge.fetch_sub(span->bytes(), kRelaxed);
  } else {
    page_heap::release(span->start, span->slices);
  }
  metadata::destroy(span);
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

size_t live_bytes() { return live.load(kRelaxed); }
size_t huge_bytes() { return huge.load(kRelaxed); }

}  // namespace oakum::heap::large
