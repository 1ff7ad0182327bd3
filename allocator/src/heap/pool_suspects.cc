// A pool's part in reclaim. A verdict is only ever a claim: it is checked, under the pool's lock,
// against what the pool itself knows of each slot.
#include "base/bitmap.h"
#include "heap/metadata.h"
#include "heap/pool.h"
#include "heap/quarantine_bitmap.h"

namespace oakum::heap {
namespace {

// The slots of one word of a bitmap that hold an object which the program has not freed.
uint64_t objects_in_word(const WatchedSpan* span, size_t word) {
  const size_t used = span->live != 0 ? excess(span->bump, word * 64) : 0;
  uint64_t objects = used >= 64 ? ~uint64_t{0} : (uint64_t{1} << used) - 1;
  if (span->freed != nullptr) objects &= ~span->freed[word];
  if (QuarantineBitmap* bitmap = quarantined::of(span))
    objects &= ~bitmap->freed()[word].load(kRelaxed);
  return objects;
}

// Then each of its live objects is the very one that the snapshot has in that slot.
bool is_as_in_snapshot(const WatchedSpan* span) {
  return span->changed_after != Pool::snapshots.get();
}

size_t words_of(const WatchedSpan* span) { return span->bitmap_bytes() / sizeof(uint64_t); }

}  // namespace

void Pool::drop_suspects(WatchedSpan* span) {
  if (span->suspects != nullptr) metadata::release(span->suspects, span->bitmap_bytes());
  span->suspects = nullptr;
}

size_t Pool::reclaim(WatchedSpan* span, SlotSet& slots) {
  const os::Guard guard(lock);
  const SlotSet claimed = slots;
  slots = {};
  if (span->suspects == nullptr || !is_as_in_snapshot(span) || hides_pointers.get()) return 0;
  size_t reclaimed = 0;
  for (size_t word = 0; word < words_of(span); ++word) {
    const auto proven = claimed.words[word] & span->suspects[word] & objects_in_word(span, word);
    for (const size_t slot : SetBits{proven, word * 64}) {
      if (!free_slot(span, slot)) return reclaimed;
      assign_bits(span->suspects, slot, 1, false);
      reclaimed += assign_bits(slots.words, slot, 1, true);
    }
  }
  return reclaimed;
}

size_t Pool::suspect(WatchedSpan* span, const SlotSet& unreachable) {
  const os::Guard guard(lock);
  size_t count = 0;
  for (size_t word = 0; word < words_of(span); ++word) {
    count += count_bits(unreachable.words[word] & objects_in_word(span, word));
  }
  if (count == 0) drop_suspects(span);
  if (count != 0 && span->suspects == nullptr && is_as_in_snapshot(span)) {
    span->suspects = static_cast<uint64_t*>(metadata::allocate(span->bitmap_bytes()));
  }
  // After an allocation, a slot may hold another object than the one that was judged. So the
  // verdict can then clear a suspect, but not make one.
  for (size_t word = 0; span->suspects != nullptr && word < words_of(span); ++word) {
    const uint64_t judged =
        is_as_in_snapshot(span) ? objects_in_word(span, word) : span->suspects[word];
    span->suspects[word] = unreachable.words[word] & judged;
  }
  span->changed_after = snapshots.get();  // or one verdict, told twice, would count as two
  return count;
}

void Pool::start_afresh(uint64_t most_hole_bytes) {
  const os::Guard guard(lock);
  most_hole_bytes_ = most_hole_bytes;
  started_afresh_at_ = clock.get();
  if (open_ != nullptr && is_left_behind(open_)) {
    move_to(open_, open_->live == 0 ? WatchedSpan::kEmpty : WatchedSpan::kNowhere);
  }
}

bool Pool::is_open(const WatchedSpan* span) {
  const os::Guard guard(lock);
  return span == open_;
}

size_t Pool::set_refill(WatchedSpan* span, WatchedSpan::Refill refill) {
  const os::Guard guard(lock);
  if (span->live == 0) return 0;
  span->refill = refill;
  if (refill == WatchedSpan::Refill::kNever) move_to(span, WatchedSpan::kNowhere);
  offer_holes(span);
  return span->live;
}

}  // namespace oakum::heap
