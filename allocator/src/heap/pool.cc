#include "heap/pool.h"

#include "base/bitmap.h"
#include "heap/metadata.h"
#include "heap/misuse.h"
#include "heap/page_map.h"
#include "heap/quarantine_bitmap.h"
#include "os/memory.h"
#include "os/report.h"

namespace oakum::heap {
namespace {

constexpr size_t kOwnRangeFromBytes = kMiB;
// Larger objects are rarely touched throughout, and would hold disk space for nothing.
constexpr size_t kLargestNewObjectBytes = 64 * kMiB;
constexpr size_t kLargestBufferBytes = 16 * kGiB;
constexpr size_t kLongSpansFromBytes = kEager ? 256 * kKiB : kGiB;  // spilled
constexpr size_t kLongSpanSlices = span_slices_of(kClassCount - 1);

bool ensure_bitmap(WatchedSpan* span) {
  if (OAKUM_UNLIKELY(span->freed == nullptr)) {
    span->freed = static_cast<uint64_t*>(metadata::allocate(span->bitmap_bytes()));
  }
  return span->freed != nullptr;
}

void drop_bitmap(WatchedSpan* span) {
  uint64_t* bitmap = span->freed;
  span->freed = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);  // a sweep may read it at any instruction
  if (bitmap != nullptr) metadata::release(bitmap, span->bitmap_bytes());
}

uintptr_t shared_tail_of(const WatchedSpan* span) {
  if (span->shared_from == span->capacity) return span->end();
  return round_down(span->start + span->shared_from * span->slot_bytes, os::page_bytes());
}

}  // namespace

// Every change to a span is bracketed by count(span, -1) and count(span, +1). A span's live bytes
// are taken to be spread evenly over its pages.
void Pool::count(const WatchedSpan* span, int64_t sign) {
  const uint64_t live = (span->live - span->quarantined) * span->slot_bytes;
  const uint64_t carved = span->bump * span->slot_bytes;
  tally.live_bytes.add(sign * live);
  tally.live_objects.add(sign * (span->live - span->quarantined));
  tally.carved_bytes.add(sign * carved);
  if (span->pages == PageCounts{}) return;
  const uint64_t pages = span->bytes() / os::page_bytes();
  tally.stale_bytes.add(sign * (live * span->pages.stale / pages));
  tally.spilled_bytes.add(sign * (live * span->pages.spilled / pages));
  tally.busy_bytes.add(sign * (live * span->pages.busy / pages));
  const uint64_t holes = carved - span->live * span->slot_bytes;
  tally.spilled_hole_bytes.add(sign * (holes * span->pages.spilled / pages));
}

OAKUM_INLINE void Pool::add_live(WatchedSpan* span, int64_t objects) {
  if (OAKUM_LIKELY(span->pages == PageCounts{})) {
    span->live += objects;
    tally.live_bytes.add(objects * span->slot_bytes);
    tally.live_objects.add(objects);
    return;
  }
  count(span, -1);
  span->live += objects;
  count(span, +1);
}

void Pool::move_to(WatchedSpan* span, WatchedSpan::Place place) {
  if (span->place == WatchedSpan::kOpen) open_ = nullptr;
  if (span->place == WatchedSpan::kSparse) sparse_.remove(span);
  if (span->place == WatchedSpan::kEmpty) empty_.remove(span);
  span->place = place;
  span->rounds_empty = 0;
  if (place == WatchedSpan::kOpen) open_ = span;
  if (place == WatchedSpan::kSparse) sparse_.push_back(span);
  if (place == WatchedSpan::kEmpty) empty_.push_back(span);
}

OAKUM_INLINE size_t Pool::lowest_slot(const WatchedSpan* span) const {
  const bool must_spill = growing.get() && span->refill != WatchedSpan::Refill::kEvenIfPrivate;
  return must_spill ? span->shared_from : 0;
}

bool Pool::is_left_behind(const WatchedSpan* span) const {
  const uint32_t now = clock.get();
  return most_hole_bytes_ != 0 && now - span->filled_at.get() >= now - started_afresh_at_ &&
         growing.get() && tally.resident_hole_bytes() < most_hole_bytes_;
}

bool Pool::may_refill(const WatchedSpan* span) const {
  return span->pages.spilled == 0 && span->refill != WatchedSpan::Refill::kNever &&
         lowest_slot(span) < span->capacity && !is_left_behind(span);
}

OAKUM_INLINE void Pool::note_allocation(WatchedSpan* span, size_t bytes) {
  span->changed_after = snapshots.get();
  span->filled_at.set(clock.get());
  span->rounds_empty = 0;
  tally.allocated_bytes_total.add(bytes);
  tally.allocated_objects_total.add(1);
  if (tally.live_bytes.get() > peak_live_bytes_) {
    peak_live_bytes_ = tally.live_bytes.get();
    tally.allocations_since_peak.set(0);
  } else {
    tally.allocations_since_peak.add(1);
  }
}

// Records stay in RAM, so a large leak that frees next to nothing gets longer spans, and fewer.
size_t Pool::next_span_slices() const {
  const size_t usual = span_slices_of(size_class);
  const uint64_t live_bytes = tally.live_bytes.get();
  const bool has_holes = excess(tally.carved_bytes.get(), live_bytes) > live_bytes / 16;
  if (tally.spilled_bytes.get() < kLongSpansFromBytes || has_holes) return usual;
  const size_t most_slots = sizeof(SlotSet) * 8;
  return clamp(most_slots * slot_bytes_of(size_class) / kSliceBytes, usual, kLongSpanSlices);
}

// It lets go of the lock meanwhile, or a wait for the disk would hold up the keeper and forks.
WatchedSpan* Pool::create_span(size_t slot_bytes, size_t slices, bool exclusive) {
  auto* span = growing.get() ? metadata::create<WatchedSpan>() : nullptr;
  if (span == nullptr) return nullptr;
  span->kind = SpanKind::kWatched;
  span->size_class = size_class;
  span->slot_bytes = slot_bytes;
  span->slices = slices;
  span->capacity = size_class == kLargeClass ? 1 : span->bytes() / slot_bytes;
  span->pool = this;
  lock.unlock();
  const bool is_claimed = backing->claim(span, exclusive);
  lock.lock();
  if (is_claimed) return span;
  metadata::destroy(span);
  return nullptr;
}

void* Pool::allocate(size_t bytes, bool will_grow, bool& fresh) {
  // With the disk full, a growing site would take four locks for each object in vain.
  if (starved_.get() && backing->is_refusing.get() && tally.resident_hole_bytes() == 0)
    return nullptr;
  void* object = nullptr;
  {
    const os::Guard guard(lock);
    if (!admits(bytes)) return nullptr;
    if (size_class == kLargeClass) return allocate_large(bytes, will_grow, fresh);
    object = allocate_small(bytes, fresh);
    if (OAKUM_LIKELY(most_hole_bytes_ == 0) || object == nullptr || fresh) return object;
  }
  // It has had to start afresh. What a slot's last object left there would link the next to lost
  // ones.
  fresh = true;
  return __builtin_memset(object, 0, slot_bytes_of(size_class));
}

void* Pool::allocate_small(size_t bytes, bool& fresh) {
  for (;;) {
    if (open_ != nullptr) {
      if (void* slot = take_slot(open_, fresh)) return slot;
      move_to(open_, open_->live == 0 ? WatchedSpan::kEmpty : WatchedSpan::kNowhere);
    }
    while (!sparse_.empty() && !may_refill(sparse_.front())) {
      move_to(sparse_.front(), WatchedSpan::kNowhere);
    }
    WatchedSpan* span = sparse_.front();
    if (span == nullptr && !empty_.empty() && may_refill(empty_.back())) span = empty_.back();
    if (span == nullptr) {
      span = create_span(slot_bytes_of(size_class), next_span_slices(), false);
      starved_.set(span == nullptr);
      if (span == nullptr) return nullptr;
      move_to(span, WatchedSpan::kEmpty);
      if (!admits(bytes)) return nullptr;
      if (open_ != nullptr) continue;  // another thread was quicker
    }
    move_to(span, WatchedSpan::kOpen);
    span->search_from = 0;
  }
}

// The unused slots that a fork left in a private page become holes, or a scan would take them for
// objects.
void Pool::skip_private_slots(WatchedSpan* span) {
  if (span->shared_from == span->capacity || !ensure_bitmap(span)) return;
  count(span, -1);
  span->freed_count += assign_bits(span->freed, span->bump, span->shared_from - span->bump, true);
  span->bump = span->shared_from;
  count(span, +1);
}

OAKUM_INLINE void* Pool::take_slot(WatchedSpan* span, bool& fresh) {
  const size_t lowest = lowest_slot(span);
  if (OAKUM_UNLIKELY(span->bump < lowest)) skip_private_slots(span);
  size_t slot = span->bump;
  if (span->freed_count != 0) {
    slot = find_bit(span->freed, max<size_t>(lowest, span->search_from), span->bump, true);
    span->search_from = slot;
  }
  if (slot == span->capacity || slot < lowest) {
    if (span->live == 0) span->shared_from = span->capacity;  // or it would be chosen again
    if (span->freed_count == 0) drop_bitmap(span);
    return nullptr;
  }
  fresh = slot == span->bump;
  if (fresh) {
    count(span, -1);
    ++span->bump;
    ++span->live;
    count(span, +1);
  } else {
    span->freed[slot / 64] &= ~(uint64_t{1} << slot % 64);
    --span->freed_count;
    add_live(span, +1);
  }
  note_allocation(span, span->slot_bytes);
  return pointer_to(span->start + slot * span->slot_bytes);
}

void* Pool::allocate_large(size_t bytes, bool will_grow, bool& fresh) {
  if (bytes > (will_grow ? kLargestBufferBytes : kLargestNewObjectBytes)) return nullptr;
  bytes = large_bytes_for(bytes);
  WatchedSpan* span = empty_.back();
  for (int tries = 16; span != nullptr; span = --tries == 0 ? nullptr : span->previous) {
    if (span->bytes() >= bytes && span->bytes() / 4 <= bytes && may_refill(span)) break;
  }
  fresh = span == nullptr;
  if (fresh) {
    const bool exclusive = will_grow && bytes >= kOwnRangeFromBytes;
    span = create_span(bytes, slices_for(will_grow && !exclusive ? 2 * bytes : bytes), exclusive);
    if (span == nullptr) return nullptr;
    move_to(span, WatchedSpan::kEmpty);
    if (!admits(bytes)) return nullptr;
  }
  move_to(span, WatchedSpan::kNowhere);
  count(span, -1);
  span->slot_bytes = bytes;
  span->live = span->bump = 1;
  count(span, +1);
  note_allocation(span, bytes);
  return pointer_to(span->start);
}

size_t Pool::live_slot(const WatchedSpan* span, uintptr_t address) {
  const size_t slot = misuse::checked_index(span, address, span->bump);
  if (span->live == 0 || (span->freed != nullptr && test_bit(span->freed, slot))) {
    misuse::report_double_free();
  }
  return slot;
}

void Pool::check_is_live(const WatchedSpan* span, uintptr_t address) {
  const os::Guard guard(lock);
  live_slot(span, address);
}

void Pool::release(WatchedSpan* span, uintptr_t address) {
  const os::Guard guard(lock);
  const size_t slot = live_slot(span, address);
  note_free(span, slot);
  free_slot(span, slot);
}

OAKUM_INLINE void Pool::note_free(WatchedSpan* span, size_t slot) {
  if (OAKUM_UNLIKELY(span->suspects != nullptr) &&
      assign_bits(span->suspects, slot, 1, false) != 0) {
    hides_pointers.set(true);
  }
}

void Pool::add_quarantined(WatchedSpan* span, int64_t objects) {
  count(span, -1);
  span->quarantined += objects;
  count(span, +1);
  tally.quarantined_bytes.add(objects * span->slot_bytes);
}

bool Pool::quarantine(WatchedSpan* span, size_t slot) {
  const os::Guard guard(lock);
  if (slot >= span->bump) os::die("free(): invalid pointer");
  if (span->live == 0 || (span->freed != nullptr && test_bit(span->freed, slot)) ||
      !quarantined::of(span)->admit(slot)) {
    return false;
  }
  note_free(span, slot);
  add_quarantined(span, +1);
  return true;
}

void Pool::release_quarantined(WatchedSpan* span, const SlotSet& slots) {
  const os::Guard guard(lock);
  for_each_set_run(slots.words, span->capacity, [&](size_t first, size_t count) {
    add_quarantined(span, -static_cast<int64_t>(count));
    for (size_t slot = first; slot < first + count; ++slot) free_slot(span, slot);
  });
}

// False when out of memory: the slot then stays allocated.
bool Pool::free_slot(WatchedSpan* span, size_t slot) {
  if (size_class != kLargeClass) {
    if (!ensure_bitmap(span)) return false;
    span->freed[slot / 64] |= uint64_t{1} << slot % 64;
    ++span->freed_count;
    span->search_from = min<size_t>(span->search_from, slot);
  }
  add_live(span, -1);
  if (span->place == WatchedSpan::kOpen) return true;
  if (span->live == 0) {
    span->refill = WatchedSpan::Refill::kAsUsual;
    move_to(span, WatchedSpan::kEmpty);
  } else {
    offer_holes(span);
  }
  return true;
}

void Pool::offer_holes(WatchedSpan* span) {
  if (span->place == WatchedSpan::kNowhere && span->refill != WatchedSpan::Refill::kNever &&
      span->freed_count >= max(span->capacity / 8, 1)) {
    move_to(span, WatchedSpan::kSparse);
  }
}

bool Pool::resize(WatchedSpan* span, size_t bytes) {
  if (bytes > kLargestBufferBytes) return false;
  bytes = large_bytes_for(bytes);
  const size_t more_slices = excess(slices_for(bytes), span->slices);
  for (;;) {
    const bool can_grow =
        more_slices == 0 || (admits(bytes) && backing->await_extension(span, more_slices));
    const os::Guard guard(lock);
    note_free(span, 0);
    span->changed_after = snapshots.get();
    if (!can_grow || bytes < span->bytes() / 4 || !admits(bytes)) return false;
    if (more_slices != 0 && !backing->extend(span, more_slices)) continue;
    tally.allocated_bytes_total.add(excess(bytes, span->slot_bytes));
    count(span, -1);
    span->slot_bytes = bytes;
    span->slices += more_slices;
    count(span, +1);
    return true;
  }
}

void Pool::forget_peak() {
  const os::Guard guard(lock);
  peak_live_bytes_ = 0;
  tally.allocations_since_peak.set(0);
}

void Pool::recount(WatchedSpan* span, PageCounts change) {
  const os::Guard guard(lock);
  count(span, -1);
  span->pages.stale += change.stale;
  span->pages.spilled += change.spilled;
  span->pages.busy += change.busy;
  count(span, +1);
}

void Pool::mark_private(WatchedSpan* span) {
  const os::Guard guard(lock);
  span->shared_from = span->capacity;
}

void Pool::reap(bool all) {
  for (bool first = true;; first = false) {
    const os::Guard guard(lock);
    if (first) {
      starved_.set(false);
      if (!all && open_ != nullptr && open_->live == 0 && ++open_->rounds_empty > 2) {
        move_to(open_, WatchedSpan::kEmpty);
      }
      for (WatchedSpan* span = empty_.front(); span != nullptr; span = span->next) {
        span->rounds_empty += all ? 2 : 1;
      }
    }
    WatchedSpan* span = empty_.front();
    if (span == nullptr || span->rounds_empty < 2) return;
    move_to(span, WatchedSpan::kNowhere);
    count(span, -1);
    backing->withdraw(span);
    drop_bitmap(span);
    drop_suspects(span);
    quarantined::drop(span);
    metadata::destroy(span);
  }
}

// The open span keeps its unused pages shared, so a fork costs a site at most a page of disk.
uintptr_t Pool::split_for_fork(WatchedSpan* span) {
  if (span != open_) {
    span->shared_from = span->capacity;
  } else if (span->bump >= span->shared_from) {
    // The last slot before shared_from may reach into a shared page, and be in use by now.
    const size_t used_bytes = round_up(span->bump * span->slot_bytes, os::page_bytes());
    span->shared_from =
        min<size_t>((used_bytes + span->slot_bytes - 1) / span->slot_bytes, span->capacity);
  }
  return shared_tail_of(span);
}

void Pool::drop_shared_tail() {
  if (!backing->is_file || open_ == nullptr || open_->shared_from == open_->capacity) return;
  const uintptr_t tail = shared_tail_of(open_);
  os::replace_with_anonymous(tail, open_->end() - tail, PROT_READ | PROT_WRITE);
  open_->shared_from = open_->capacity;
  move_to(open_, open_->live == 0 ? WatchedSpan::kEmpty : WatchedSpan::kNowhere);
}

void Pool::check_invariants() {
  const os::Guard guard(lock);
  const auto check = [this](const WatchedSpan* span, WatchedSpan::Place place) {
    size_t freed = 0;
    for (size_t slot = 0; span->freed != nullptr && slot < span->capacity; ++slot) {
      freed += test_bit(span->freed, slot) ? 1 : 0;
    }
    OAKUM_ASSERT(span->place == place && span->pool == this && freed == span->freed_count);
    OAKUM_ASSERT(span->live + freed <= span->bump && span->bump <= span->capacity);
    OAKUM_ASSERT(place == WatchedSpan::kOpen ||
                 (span->live == 0) == (place == WatchedSpan::kEmpty));
    OAKUM_ASSERT(span->pages.stale >= 0 && span->pages.spilled >= 0 && span->pages.busy >= 0);
    OAKUM_ASSERT(page_map::span_of(span->end() - 1) == span);
  };
  if (open_ != nullptr) check(open_, WatchedSpan::kOpen);
  for (auto* span = sparse_.front(); span != nullptr; span = span->next) {
    check(span, WatchedSpan::kSparse);
  }
  for (auto* span = empty_.front(); span != nullptr; span = span->next) {
    check(span, WatchedSpan::kEmpty);
  }
  const uint64_t live = tally.live_bytes.get();
  OAKUM_ASSERT(live <= tally.carved_bytes.get() && tally.spilled_bytes.get() <= live);
  OAKUM_ASSERT(tally.stale_bytes.get() + tally.busy_bytes.get() <= live);
}

}  // namespace oakum::heap
