#include "heap/shared_spans.h"

#include "base/list.h"
#include "heap/huge_reserve.h"
#include "heap/marks.h"
#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "heap/page_map.h"
#include "heap/quarantine_bitmap.h"
#include "heap/shelf.h"
#include "os/memory.h"
#include "os/report.h"

namespace oakum::heap::shared_spans {

os::Lock lock;

namespace {

List<SmallSpan> waiting[kClassCount];
Published<size_t> waiting_count[kClassCount];  // read without the lock, as a hint
std::atomic<int64_t> destroyed[kClassCount];   // statistics only

// One system call is cheaper than sixteen faults.
page_heap::Run allocate_in_ram() {
  if (const uintptr_t slice = huge_reserve::take_slice()) return {slice, true};
  const page_heap::Run run = page_heap::allocate(1);
  if (run.fresh) os::advise(run.start, kSliceBytes, os::kAdvisePopulateWrite);
  return run;
}

}  // namespace

SmallSpan* create(SizeClass size_class, SpanKind kind, bool will_fill, bool& fresh) {
  auto* span = metadata::create<SmallSpan>();
  if (span == nullptr) return nullptr;
  const page_heap::Run run =
      will_fill ? allocate_in_ram() : page_heap::allocate(span_slices_of(size_class));
  if (run.start == 0) {
    metadata::destroy(span);
    return nullptr;
  }
  fresh = run.fresh;
  span->start = run.start;
  marks::set(Mark::kLive, run.start, span_slices_of(size_class) * kSliceBytes);
  span->slot_bytes = slot_bytes_of(size_class);
  span->slices = span_slices_of(size_class);
  span->kind = kind;
  span->size_class = size_class;
  span->capacity = span->bytes() / span->slot_bytes;
  return span;
}

void destroy(SmallSpan* span) {
  OAKUM_ASSERT(span->used == 0);
  quarantined::drop(span);
  destroyed[span->size_class].fetch_add(span->carved, kRelaxed);
  if (span->ticket.load(kAcquire) == nullptr || shelf::forget(span)) {
    page_heap::release(span->start, span->slices);
  } else {
    marks::end_use(span->start, span->bytes());
    page_map::assign(span->start, span->slices, nullptr, page_map::kFreed);  // lost for good
  }
  metadata::destroy(span);
}

void give(SmallSpan* span) {
  span->home.set(nullptr);
  span->collect();
  if (span->used == 0) return destroy(span);
  page_map::assign(span->start, span->slices, span, page_map::kUnowned);
  const os::Guard guard(lock);
  waiting[span->size_class].push_back(span);
  waiting_count[span->size_class].add(1);
}

SmallSpan* take(SizeClass size_class) {
  if (waiting_count[size_class].get() == 0) return nullptr;
  const os::Guard guard(lock);
  SmallSpan* span = waiting[size_class].pop_front();
  if (span != nullptr) waiting_count[size_class].subtract(1);
  return span;
}

void destroy_emptied() {
  constexpr size_t kMostPerClass = 4096;
  for (SizeClass size_class = 1; size_class < kClassCount; ++size_class) {
    for (size_t left = min(waiting_count[size_class].get(), kMostPerClass); left != 0; --left) {
      if (SmallSpan* span = take(size_class)) give(span);
    }
  }
}

bool sift(SizeClass size_class, Sieve& sieve) {
  const os::Guard guard(lock);
  const size_t before = sieve.caught_count;
  const bool finished = sieve.sift(waiting[size_class]);
  waiting_count[size_class].subtract(sieve.caught_count - before);
  return finished;
}

int64_t destroyed_slots(SizeClass size_class) { return destroyed[size_class].load(kRelaxed); }

}  // namespace oakum::heap::shared_spans
