// A pool's part in reclaim. A verdict is only ever a claim: it is checked, under the pool's lock,
// against what the pool itself knows of each slot.
#include "base/bitmap.h"
#include "heap/metadata.h"
#include "heap/pool.h"
#include "heap/ward.h"

namespace oakum::heap {
namespace {

// The slots of one word of a bitmap that hold an object which the program has not freed.
uint64_t objects_in_word(const WatchedSpan* span, size_t word) {
  const size_t used = span->live != 0 ? excess(span->bump, word * 64) : 0;
  uint64_t objects = used >= 64 ? ~uint64_t{0} : (uint64_t{1} << used) - 1;
  if (span->freed != nullptr) objects &= ~span->freed[word];
  if (Ward* ward = ward::of(span)) objects &= ~ward->freed()[word].load(kRelaxed);
  return objects;
}

size_t words_of(const WatchedSpan* span) { return span->bitmap_bytes() / sizeof(uint64_t); }

}  // namespace

void Pool::drop_suspects(WatchedSpan* span) {
  if (span->suspects != nullptr) metadata::release(span->suspects, span->bitmap_bytes());
  span->suspects = nullptr;
}

void Pool::await_verdict(WatchedSpan* span, bool is_eligible) {
  const os::Guard guard(lock);
  span->as_in_snapshot = true;
  span->reclaimable = is_eligible && span->suspects != nullptr;
}

size_t Pool::reclaim(WatchedSpan* span, const SlotSet& abandoned) {
  const os::Guard guard(lock);
  if (!span->reclaimable || !span->as_in_snapshot || hides_pointers.get()) return 0;
  span->reclaimable = false;
  size_t reclaimed = 0;
  for (size_t word = 0; word < words_of(span); ++word) {
    uint64_t proven = abandoned.words[word] & span->suspects[word] & objects_in_word(span, word);
    span->suspects[word] &= ~proven;
    for (; proven != 0; proven &= proven - 1) {
      reclaimed += free_slot(span, word * 64 + __builtin_ctzll(proven)) ? 1 : 0;
    }
  }
  return reclaimed;
}

size_t Pool::suspect(WatchedSpan* span, const SlotSet& unreachable) {
  const os::Guard guard(lock);
  span->reclaimable = false;
  size_t count = 0;
  for (size_t word = 0; word < words_of(span); ++word) {
    count += count_bits(unreachable.words[word] & objects_in_word(span, word));
  }
  if (count == 0) drop_suspects(span);
  if (count != 0 && span->suspects == nullptr && span->as_in_snapshot) {
    span->suspects = static_cast<uint64_t*>(metadata::allocate(span->bitmap_bytes()));
  }
  // After an allocation, a slot may hold another object than the one that was judged. So the
  // verdict can then clear a suspect, but not make one.
  for (size_t word = 0; span->suspects != nullptr && word < words_of(span); ++word) {
    const uint64_t judged =
        span->as_in_snapshot ? objects_in_word(span, word) : span->suspects[word];
    span->suspects[word] = unreachable.words[word] & judged;
  }
  span->as_in_snapshot = false;
  return count;
}

void Pool::set_refill(WatchedSpan* span, WatchedSpan::Refill refill) {
  const os::Guard guard(lock);
  if (span->live == 0 || (span == open_ && refill == WatchedSpan::Refill::kNever)) return;
  span->refill = refill;
  offer_holes(span);
}

}  // namespace oakum::heap
