#include "heap/shelf.h"

#include "base/bitmap.h"
#include "base/list.h"
#include "heap/metadata.h"
#include "heap/misuse.h"
#include "heap/page_heap.h"
#include "heap/page_map.h"
#include "heap/shared_spans.h"
#include "os/memory.h"

namespace oakum::heap::shelf {

os::Lock lock;

namespace {

OAKUM_TABLE List<SmallSpan> shelved[kClassCount];
OAKUM_TABLE Published<size_t> shelved_count[kClassCount];      // read without the lock, as a hint
OAKUM_TABLE Published<uint32_t> shelvings_total[kClassCount];  // written under the lock

size_t bitmap_bytes(const SmallSpan* span) { return round_up(span->capacity, 64) / 8; }

size_t live_index(const SmallSpan* span, const FreeSlot* slot) {
  const size_t index = misuse::checked_index(span, address_of(slot), span->carved);
  if (test_bit(span->free_bits, index)) misuse::report_double_free();
  return index;
}

// A list that the program has overwritten or made circular ends early, and the rest counts as live.
uint32_t mark_free(const SmallSpan* span, const FreeSlot* slot) {
  uint32_t count = 0;
  for (; slot != nullptr; slot = slot->next, ++count) {
    const size_t index = slot_of(span, address_of(slot));
    if (index >= span->carved || span->start + index * span->slot_bytes != address_of(slot) ||
        test_bit(span->free_bits, index)) {
      break;
    }
    span->free_bits[index / 64] |= uint64_t{1} << (index % 64);
  }
  return count;
}

// The caller holds the lock, and becomes the span's holder.
void remove(SmallSpan* span) {
  shelved[span->size_class].remove(span);
  shelved_count[span->size_class].subtract(1);
  span->ticket.load(kRelaxed)->shelved.store(false);
  span->remote.store(SmallSpan::kHeld, kRelease);
}

void drop_bitmap(SmallSpan* span) {
  metadata::release(span->free_bits, bitmap_bytes(span));
  span->free_bits = nullptr;
}

void restore_free_list(SmallSpan* span) {
  FreeSlot** tail = &span->free_slots;
  for (size_t index = 0;
       (index = find_bit(span->free_bits, index, span->carved, true)) < span->carved; ++index) {
    *tail = pointer_to<FreeSlot>(span->start + index * span->slot_bytes);
    (*tail)->mark_free();
    tail = &(*tail)->next;
  }
  *tail = nullptr;
  drop_bitmap(span);
}

}  // namespace

bool put(SmallSpan* span, ShelfTicket* ticket) {
  span->collect();
  if (span->used == 0) return false;
  span->free_bits = static_cast<uint64_t*>(metadata::allocate(bitmap_bytes(span)));
  if (span->free_bits == nullptr) return false;
  page_heap::split_huge_page(span->start);
  span->home.set(nullptr);
  page_map::assign(span->start, span->slices, span, page_map::kUnowned);
  span->used = span->carved - mark_free(span, span->free_slots);
  span->free_slots = nullptr;

  const os::Guard guard(lock);
  shelvings_total[span->size_class].add(1);  // first, so that whoever sees the state sees this
  const SmallSpan::Remote late{span->remote.exchange(SmallSpan::kShelved, kAcquireRelease)};
  span->used -= mark_free(span, late.head());
  if (span->used == 0) {
    span->remote.store(SmallSpan::kHeld, kRelease);
    drop_bitmap(span);
    return false;
  }
  span->ticket.store(ticket, kRelease);
  ticket->span = span;
  ticket->live_slots.set(span->used);
  ticket->shelved.store(true);
  shelved[span->size_class].push_back(span);
  shelved_count[span->size_class].add(1);
  return true;
}

SmallSpan* take(SizeClass size_class) {
  if (OAKUM_LIKELY(shelved_count[size_class].get() == 0)) return nullptr;
  SmallSpan* span = nullptr;
  {
    const os::Guard guard(lock);
    span = shelved[size_class].back();
    if (span == nullptr) return nullptr;
    remove(span);
  }
  restore_free_list(span);
  return span;
}

bool release(SmallSpan* span, FreeSlot* slot) {
  {
    const os::Guard guard(lock);
    if (!span->is_shelved()) return false;
    assign_bits(span->free_bits, live_index(span, slot), 1, true);
    span->ticket.load(kRelaxed)->live_slots.set(--span->used);
    if (span->used != 0) return true;
    remove(span);
  }
  drop_bitmap(span);
  shared_spans::destroy(span);
  return true;
}

bool check_is_live(const SmallSpan* span, const FreeSlot* slot) {
  const os::Guard guard(lock);
  if (!span->is_shelved()) return false;
  live_index(span, slot);
  return true;
}

uint32_t shelvings(SizeClass size_class) { return shelvings_total[size_class].get(); }

bool forget(SmallSpan* span) {
  {
    const os::Guard guard(lock);
    ShelfTicket* ticket = span->ticket.load(kRelaxed);
    if (ticket == nullptr) return true;
    ticket->span = nullptr;
    if (!ticket->maps_a_file.load()) return true;
  }
  // The page heap counts on MADV_DONTNEED giving zeroes.
  return os::restore_anonymous(span->start, span->bytes());
}

}  // namespace oakum::heap::shelf
