#include "heap/thread_heap.h"

#include <utility>

#include "heap/misuse.h"
#include "heap/shared_spans.h"
#include "heap/shelf.h"
#include "os/report.h"

namespace oakum::heap {
namespace {

// Statistics only.
std::atomic<int64_t> heapless_releases[kClassCount];
OAKUM_TABLE std::atomic<int64_t> heapless_quarantined[kClassCount];

int32_t bin_limit(SizeClass size_class) {
  return static_cast<int32_t>(clamp<size_t>(32 * kKiB / slot_bytes_of(size_class), 2, 256));
}

// Programs that free thousands of objects and then make as many again get larger bins. All threads
// together have this much for that.
std::atomic<int64_t> spare_bin_bytes{2 * kMiB};
constexpr int32_t kMostBinGrowth = 8;

// However small it is, a cached slot can pin a span.
int64_t price_of(SizeClass size_class, int32_t slots) {
  return slots * max<int64_t>(slot_bytes_of(size_class), 128);
}

SmallSpan* span_holding(const FreeSlot* slot) {
  return static_cast<SmallSpan*>(page_map::span_of(address_of(slot)));
}

// True if the span was parked, so that the caller has to find it a holder.
OAKUM_INLINE bool release_remotely(SmallSpan* span, FreeSlot* first, FreeSlot* last,
                                   uint32_t count) {
  for (;;) {
    const SmallSpan::State before = span->push_remote(first, last, count);
    if (OAKUM_LIKELY(before != SmallSpan::kShelved)) return before == SmallSpan::kParked;
    FreeSlot* following = first->next;
    if (!shelf::release(span, first)) continue;
    if (--count == 0) return false;
    first = following;
  }
}

}  // namespace

void* ThreadHeap::allocate(SizeClass size_class, bool& grew) {
  Bin& cache = bins_[size_class];
  if (cache.head == nullptr && !refill(size_class, grew)) return nullptr;
  return cache.pop(cache.head);
}

bool ThreadHeap::refill(SizeClass size_class, bool& grew) {
  const HolderGate::Owner inside(gate_);
  ClassState& state = classes_[size_class];
  if (state.flushed_slots != 0) grow_bin(size_class);
  const int32_t limit = bin_limit(size_class) + state.extra_slots;
  for (;;) {
    SmallSpan* span = state.spans.front();
    if (span == nullptr && (span = find_span(size_class, grew)) == nullptr) return false;
    if (span->free_slots == nullptr && span->load_remote().count() != 0) span->collect();
    if (span->free_slots == nullptr && span->carved < span->capacity) carve(span);
    if (span->free_slots != nullptr) {
      const auto count = static_cast<int32_t>(span->carved - span->used);
      bins_[size_class].head = span->free_slots;
      bins_[size_class].room = limit;
      span->free_slots = nullptr;
      span->used = span->carved;
      span->unused_since = 0;
      state.bin_capacity.set(count + limit);
      state.taken.add(count);
      state.flushes_in_a_row = 0;
      return true;
    }
    // Out of the list first: once parked, the span may be another thread's at any moment.
    state.spans.remove(span);
    if (!span->change_state(SmallSpan::kHeld, SmallSpan::kParked)) state.spans.push_back(span);
  }
}

// The slots that were flushed since the last refill are wanted again. It doubles, if they could
// fit.
void ThreadHeap::grow_bin(SizeClass size_class) {
  ClassState& state = classes_[size_class];
  const int32_t most = kMostBinGrowth * bin_limit(size_class);
  const int32_t limit = bin_limit(size_class) + state.extra_slots;
  if (std::exchange(state.flushed_slots, 0) > most || limit == most) return;
  const int64_t bytes = price_of(size_class, limit);
  if (spare_bin_bytes.load(kRelaxed) < bytes) return;
  spare_bin_bytes.fetch_sub(bytes, kRelaxed);
  state.extra_slots += limit;
}

void ThreadHeap::shrink_bin(SizeClass size_class) {
  if (const int32_t slots = std::exchange(classes_[size_class].extra_slots, 0)) {
    spare_bin_bytes.fetch_add(price_of(size_class, slots), kRelaxed);
  }
}

void ThreadHeap::shrink_bins() {
  for (SizeClass size_class = 1; size_class < kClassCount; ++size_class) shrink_bin(size_class);
}

SmallSpan* ThreadHeap::find_span(SizeClass size_class, bool& grew) {
  for (SmallSpan* span = take_returned(); span != nullptr;) {
    SmallSpan* following = span->next;
    adopt(span);
    destroy_if_spare(span);
    span = following;
  }
  if (SmallSpan* span = classes_[size_class].spans.front()) return span;

  const bool is_locked_heap = tag_ == kNoTag;
  SmallSpan* span = is_locked_heap ? nullptr : shared_spans::take(size_class);
  if (span == nullptr && !is_locked_heap) span = shelf::take(size_class);
  if (span == nullptr) {
    const SpanKind kind = is_locked_heap ? SpanKind::kLocked : SpanKind::kSmall;
    span = shared_spans::create(size_class, kind, will_fill_span(size_class), grew);
  }
  if (span != nullptr) adopt(span);
  return span;
}

// The class must be large enough that an unused span hardly counts, and its slots small enough that
// nearly every page would be touched.
bool ThreadHeap::will_fill_span(SizeClass size_class) const {
  const auto slot_bytes = static_cast<int64_t>(slot_bytes_of(size_class));
  return slot_bytes <= 4608 &&
         classes_[size_class].taken.get() * slot_bytes >= 7 * int64_t{kSliceBytes};
}

// A page at a time, so that a span is in RAM only as far as it has been needed.
void ThreadHeap::carve(SmallSpan* span) {
  const size_t count = clamp<size_t>(4 * kKiB / span->slot_bytes, 1, span->capacity - span->carved);
  uintptr_t slot = span->start + span->carved * span->slot_bytes;
  span->free_slots = pointer_to<FreeSlot>(slot);
  for (size_t i = 1; i < count; ++i, slot += span->slot_bytes) {
    pointer_to<FreeSlot>(slot)->next = pointer_to<FreeSlot>(slot + span->slot_bytes);
    pointer_to<FreeSlot>(slot)->mark_free();
  }
  pointer_to<FreeSlot>(slot)->next = nullptr;
  pointer_to<FreeSlot>(slot)->mark_free();
  span->carved += count;
  classes_[span->size_class].carved.add(static_cast<int64_t>(count));
}

void ThreadHeap::adopt(SmallSpan* span) {
  if (span->home.get() != this) {
    span->home.set(this);
    if (span->slices == 1) bins_[span->size_class].expect_slots_of(span->slot_bytes);
    page_map::assign(
        span->start, span->slices, span,
        tag_ == kNoTag ? page_map::kUnowned : tag_ | span->size_class * page_map::kClassScale);
  }
  // One that has free slots is held already, and joining two lists would mean walking one.
  if (span->free_slots == nullptr) span->collect();
  classes_[span->size_class].spans.push_back(span);
}

// An empty span is kept only while it is the last of its class.
void ThreadHeap::destroy_if_spare(SmallSpan* span) {
  List<SmallSpan>& spans = classes_[span->size_class].spans;
  if (span->used != 0 || spans.front() == spans.back()) return;
  spans.remove(span);
  shared_spans::destroy(span);
}

void ThreadHeap::flush(Bin& cache) {
  const auto size_class = static_cast<SizeClass>(&cache - bins_);
  ClassState& state = classes_[size_class];
  // Each cached slot can pin a span, so a thread that only frees gets an ever smaller cache.
  const bool only_frees = state.flushed_slots > kMostBinGrowth * bin_limit(size_class);
  if (only_frees) shrink_bin(size_class);
  const int32_t limit =
      max((bin_limit(size_class) + state.extra_slots) >> min(state.flushes_in_a_row++ / 4, 3U), 2);
  const int32_t length = state.bin_capacity.get() - cache.room;
  const int32_t kept = min(length, limit / 2);
  const HolderGate::Owner inside(gate_);
  release_cached(cache, length - kept);
  if (!only_frees) state.flushed_slots += length - kept;
  cache.room = limit - kept;
  state.bin_capacity.set(limit);
}

// The newest, which need no walk to reach. Neighbours in one slice go back together.
void ThreadHeap::release_cached(Bin& cache, int32_t count) {
  while (count != 0 && cache.head != nullptr) {
    FreeSlot* first = cache.head;
    FreeSlot* last = first;
    int32_t together = 1;
    for (; together < count && (address_of(last->next) ^ address_of(first)) < kSliceBytes;
         ++together) {
      last = last->next;
    }
    cache.head = last->next;
    count -= together;
    release_inside_gate(span_holding(first), first, last, together);
  }
}

void ThreadHeap::empty_bin(SizeClass size_class) {
  release_cached(bins_[size_class], INT32_MAX);
  bins_[size_class].room = 0;
  classes_[size_class].bin_capacity.set(0);
  shrink_bin(size_class);
}

// The shelf takes a cached slot for live, and its mark may lie in a page that must not be touched.
// Slots only get into a bin before their span is shelved, so emptying it once is enough.
OAKUM_NOINLINE bool ThreadHeap::release_shelved(SmallSpan* span, FreeSlot* slot) {
  const SizeClass size_class = span->size_class;
  ClassState& state = classes_[size_class];
  if (const uint32_t shelvings = shelf::shelvings(size_class); state.shelvings_seen != shelvings) {
    state.shelvings_seen = shelvings;
    const HolderGate::Owner inside(gate_);
    empty_bin(size_class);
    if (span_holding(slot) != span) misuse::report_double_free();
  }
  if (!shelf::release(span, slot)) return false;
  state.taken.subtract(1);
  return true;
}

// Only this thread can make itself a span's home, so a free to another's needs no gate.
void ThreadHeap::release(SmallSpan* span, FreeSlot* slot) {
  if (OAKUM_UNLIKELY(span->is_shelved()) && release_shelved(span, slot)) return;
  misuse::check_slot(span, slot);
  slot->mark_free();
  if (span->home.get() == this) {
    const HolderGate::Owner inside(gate_);
    return release_inside_gate(span, slot, slot, 1);
  }
  classes_[span->size_class].taken.subtract(1);
  if (!release_remotely(span, slot, slot, 1)) return;
  const HolderGate::Owner inside(gate_);
  find_holder(span);
}

OAKUM_INLINE void ThreadHeap::release_inside_gate(SmallSpan* span, FreeSlot* first, FreeSlot* last,
                                                  uint32_t count) {
  ClassState& state = classes_[span->size_class];
  state.taken.subtract(count);
  const SmallSpan::State seen = span->load_remote().state();
  if (seen == SmallSpan::kHeld && span->home.get() == this) {
    if (OAKUM_UNLIKELY(span->used < count)) misuse::report_double_free();
    last->next = span->free_slots;
    std::atomic_signal_fence(kRelease);  // a scan may walk the list at any instruction
    span->free_slots = first;
    if ((span->used -= count) == 0) destroy_if_spare(span);
    return;
  }
  if (release_remotely(span, first, last, count)) find_holder(span);
}

void ThreadHeap::find_holder(SmallSpan* span) {
  ThreadHeap* home = span->home.get();
  if (home == this || home->orphaned.get()) {
    adopt(span);
    destroy_if_spare(span);
  } else {
    home->push_returned(span);
  }
}

void ThreadHeap::release_without_heap(SmallSpan* span, FreeSlot* slot) {
  heapless_releases[span->size_class].fetch_add(1, kRelaxed);
  if (span->is_shelved() && shelf::release(span, slot)) return;
  misuse::check_slot(span, slot);
  slot->mark_free();
  if (release_remotely(span, slot, slot, 1)) span->home.get()->push_returned(span);
}

void ThreadHeap::release_chain(SmallSpan* span, FreeSlot* first, FreeSlot* last, size_t count) {
  heapless_releases[span->size_class].fetch_add(static_cast<int64_t>(count), kRelaxed);
  const SmallSpan::State before = span->push_remote(first, last, count);
  OAKUM_ASSERT(before != SmallSpan::kShelved);
  if (before == SmallSpan::kParked) span->home.get()->push_returned(span);
}

bool ThreadHeap::release_whole(SmallSpan* span) {
  if (!span->change_state(SmallSpan::kParked, SmallSpan::kInTransit)) return false;
  heapless_releases[span->size_class].fetch_add(span->capacity, kRelaxed);
  span->used = 0;
  shared_spans::destroy(span);
  return true;
}

void ThreadHeap::count_quarantined_without_heap(SizeClass size_class, int64_t slots) {
  heapless_quarantined[size_class].fetch_add(slots, kRelaxed);
}

void ThreadHeap::push_returned(SmallSpan* span) {
  span->next = returned_.load(kRelaxed);
  while (!returned_.compare_exchange_weak(span->next, span, kRelease, kRelaxed)) {
  }
}

SmallSpan* ThreadHeap::take_returned() {
  return returned_.load(kRelaxed) != nullptr ? returned_.exchange(nullptr, kAcquire) : nullptr;
}

void ThreadHeap::share_returned() {
  for (SmallSpan* span = take_returned(); span != nullptr;) {
    SmallSpan* following = span->next;
    shared_spans::give(span);
    span = following;
  }
}

bool ThreadHeap::sift(SizeClass size_class, Sieve& sieve) {
  if (!gate_.try_enter_as_keeper()) return true;
  const bool finished = sieve.sift(classes_[size_class].spans);
  gate_.leave_as_keeper();
  return finished;
}

void ThreadHeap::abandon() {
  const HolderGate::Owner inside(gate_);
  for (SizeClass size_class = 1; size_class < kClassCount; ++size_class) {
    empty_bin(size_class);
    while (SmallSpan* span = classes_[size_class].spans.pop_front()) shared_spans::give(span);
  }
  share_returned();
  large_cache_.empty();
}

void ThreadHeap::add_counts(SizeClass size_class, SlotCounts& counts) const {
  const ClassState& state = classes_[size_class];
  counts.carved += state.carved.get() - state.quarantined.get();
  counts.taken += state.taken.get() - state.quarantined.get();
  const int32_t room = __atomic_load_n(&bins_[size_class].room, __ATOMIC_RELAXED);
  counts.cached += max(state.bin_capacity.get() - room, 0);
}

SlotCounts ThreadHeap::counts_without_heap(SizeClass size_class) {
  const int64_t quarantined = heapless_quarantined[size_class].load(kRelaxed);
  return {-quarantined, -quarantined - heapless_releases[size_class].load(kRelaxed), 0};
}

void ThreadHeap::check_invariants() {
  const HolderGate::Owner inside(gate_);
  for (SizeClass size_class = 1; size_class < kClassCount; ++size_class) {
    const auto count_slots = [size_class](const FreeSlot* slot) {
      uint32_t count = 0;
      for (; slot != nullptr; slot = slot->next, ++count) {
        const SmallSpan* span = span_holding(slot);
        OAKUM_ASSERT(span != nullptr && span->size_class == size_class);
        OAKUM_ASSERT((address_of(slot) - span->start) % span->slot_bytes == 0);
      }
      return count;
    };
    const ClassState& state = classes_[size_class];
    const auto cached = static_cast<int32_t>(count_slots(bins_[size_class].head));
    OAKUM_ASSERT(cached + bins_[size_class].room == state.bin_capacity.get());
    for (const SmallSpan* span = state.spans.front(); span != nullptr; span = span->next) {
      OAKUM_ASSERT(span->home.get() == this && span->load_remote().state() == SmallSpan::kHeld);
      OAKUM_ASSERT(span->used + count_slots(span->free_slots) == span->carved);
      OAKUM_ASSERT(span->carved <= span->capacity && span->load_remote().count() <= span->used);
      OAKUM_ASSERT(page_map::span_of(span->end() - 1) == span);
    }
  }
}

}  // namespace oakum::heap
