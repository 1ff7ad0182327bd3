#pragma once

#include "base/list.h"
#include "heap/holder_gate.h"
#include "heap/large_cache.h"
#include "heap/page_map.h"
#include "heap/sieve.h"

namespace oakum::heap {

// Return addresses. Those that agree in their lowest bits count as one.
struct CallerSet {
  uint64_t bits;

  static constexpr CallerSet everyone() { return {~uint64_t{0}}; }
  CallerSet with(uintptr_t caller) const { return {bits | uint64_t{1} << caller % 64}; }
  OAKUM_INLINE bool holds(uintptr_t caller) const { return (bits >> caller % 64 & 1) != 0; }
};

// A thread's most recently freed slots of one class: all that the fast paths touch.
struct alignas(32) Bin {
  static constexpr int32_t kWatching = INT32_MIN / 2;

  FreeSlot* head;
  int32_t room;       // frees left before a flush
  int32_t countdown;  // allocations left before the slow path must have a look; see set_gap()
  // Both are 0 until the bin has had a span, and stay so if its spans have several slices.
  uint32_t inverse;
  uint32_t remainder_limit;
  CallerSet passing_callers;

  // The slow path gets every call of a watched caller, and any call after `allocations` more. While
  // callers are watched the count is kept below zero, so that the usual case tests only its sign.
  void set_gap(int32_t allocations, CallerSet watched) {
    countdown = watched.bits != 0 ? kWatching + allocations : allocations;
    passing_callers = {watched.bits != 0 ? ~watched.bits : 0};
  }
  int32_t gap() const { return countdown < 0 ? countdown - kWatching : countdown; }

  // False, with nothing counted, if this allocation is for the slow path.
  OAKUM_INLINE bool count_down() {
    if (OAKUM_LIKELY(--countdown >= 0)) return true;
    asm("" : "+m"(countdown));  // so that the usual case keeps no copy of it
    if (countdown >= kWatching && passing_callers.holds(address_of(__builtin_return_address(0)))) {
      return true;
    }
    ++countdown;
    return false;
  }

  void expect_slots_of(size_t bytes) {
    inverse = UINT32_MAX / static_cast<uint32_t>(bytes) + 1;
    remainder_limit = kSliceBytes;
  }

  // False leaves it open. The test of divisibility is Lemire, Kaser and Kurz's.
  OAKUM_INLINE bool is_surely_live(const FreeSlot* slot) const {
    const uint32_t offset = address_of(slot) % kSliceBytes;
    return OAKUM_LIKELY(offset * inverse < remainder_limit) && OAKUM_LIKELY(!slot->looks_free());
  }

  // `slot` is the head.
  OAKUM_INLINE void* pop(FreeSlot* slot) {
    FreeSlot* next = slot->next;
    head = next;
    __builtin_prefetch(next);  // often last written on another core, or long ago
    slot->mark = 0;
    ++room;
    return slot;
  }

  // False if that calls for a flush.
  OAKUM_INLINE bool push(FreeSlot* slot) {
    slot->mark_free();
    slot->next = head;
    std::atomic_signal_fence(kRelease);  // a scan may walk the list at any instruction
    head = slot;
    return --room >= 0;
  }
};

// Slots in quarantine are in none of these.
struct SlotCounts {
  int64_t carved;
  int64_t taken;   // out of their spans: live or cached
  int64_t cached;  // in bins
};

// Objects for one thread. Other threads use only the members that say so.
class ThreadHeap {
 public:
  // Matches no slice's tag.
  static constexpr page_map::Tag kNoTag = ~page_map::Tag{0} << page_map::kClassBits;

  constexpr ThreadHeap() = default;
  void set_id(uint32_t id) { tag_to_free_ = tag_ = id << page_map::kClassBits; }
  // The tag of the slices whose objects may be freed into the bins.
  page_map::Tag tag() const { return tag_to_free_; }
  // While the library loads: sends every later free down the slow path. The tag is no atomic, which
  // would cost each free two instructions. Either value is safe for a free that races with this.
  void divert_frees() { __atomic_store_n(&tag_to_free_, kNoTag, __ATOMIC_RELAXED); }
  LargeCache& large_cache() { return large_cache_; }
  Bin& bin(SizeClass size_class) { return bins_[size_class]; }
  // The same by a tag's scaled class, with which one instruction finds it.
  OAKUM_INLINE Bin* bin_at(page_map::Tag scaled_class) {
    return pointer_to<Bin>(address_of(bins_) +
                           scaled_class * (sizeof(Bin) / page_map::kClassScale));
  }

  // Null when out of memory. Sets `grew` if that took memory that was not in RAM.
  void* allocate(SizeClass size_class, bool& grew);
  void flush(Bin& cache);

  // Returns a slot straight to its span, whoever holds that. Takes no lock unless the span empties
  // or is shelved. Aborts if it is no live object.
  void release(SmallSpan* span, FreeSlot* slot);
  static void release_without_heap(SmallSpan* span, FreeSlot* slot);
  // For the keeper: slots that are linked already, in a span that is not shelved.
  static void release_chain(SmallSpan* span, FreeSlot* first, FreeSlot* last, size_t count);
  // For the keeper: all of a span's slots, without touching one. False if a thread holds the span.
  static bool release_whole(SmallSpan* span);

  // Gives up every cached slot and held span.
  void abandon();
  // In a forked child, for a thread that is gone: leaves its bins' extra room to others.
  void shrink_bins();

  // For any thread: passes spans that other threads have freed into on to the shared spans.
  void share_returned();
  // For the keeper: passes some of the held spans through the sieve. True once it has seen them
  // all, or if the thread is using them.
  bool sift(SizeClass size_class, Sieve& sieve);
  // For any thread. The sums over all heaps are meaningful, and approximate while threads run.
  void add_counts(SizeClass size_class, SlotCounts& counts) const;
  static SlotCounts counts_without_heap(SizeClass size_class);

  OAKUM_INLINE void count_quarantined(SizeClass size_class) {
    classes_[size_class].quarantined.add(1);
  }
  static void count_quarantined_without_heap(SizeClass size_class, int64_t slots);

  void check_invariants();

  // For any thread: whether no thread will come for the returned spans.
  Published<bool> orphaned;
  ThreadHeap* next_registered = nullptr;
  ThreadHeap* next_unused = nullptr;

 private:
  struct ClassState {
    List<SmallSpan> spans;
    Published<int64_t> carved;
    Published<int64_t> taken;
    Published<int64_t> quarantined;
    Published<int32_t> bin_capacity;  // the bin's length plus its room
    uint32_t flushes_in_a_row = 0;
    int32_t flushed_slots = 0;  // since the last refill
    int32_t extra_slots = 0;    // that the bin may hold beyond its usual limit
    uint32_t shelvings_seen = 0;
  };

  bool refill(SizeClass size_class, bool& grew);
  void grow_bin(SizeClass size_class);
  void shrink_bin(SizeClass size_class);
  SmallSpan* find_span(SizeClass size_class, bool& grew);
  bool will_fill_span(SizeClass size_class) const;
  void carve(SmallSpan* span);
  void adopt(SmallSpan* span);
  void destroy_if_spare(SmallSpan* span);
  void release_cached(Bin& cache, int32_t count);
  void empty_bin(SizeClass size_class);
  bool release_shelved(SmallSpan* span, FreeSlot* slot);
  void release_inside_gate(SmallSpan* span, FreeSlot* first, FreeSlot* last, uint32_t count);
  void find_holder(SmallSpan* span);
  void push_returned(SmallSpan* span);
  SmallSpan* take_returned();

  page_map::Tag tag_to_free_ = kNoTag;
  page_map::Tag tag_ = kNoTag;  // stays so in the locked heap
  Bin bins_[kClassCount] = {};
  HolderGate gate_;  // guards the lists of spans, and the spans in them
  ClassState classes_[kClassCount];
  LargeCache large_cache_;
  // A stack of spans in transit, only ever emptied whole. Release and acquire pass the spans on.
  alignas(64) std::atomic<SmallSpan*> returned_{nullptr};
};

}  // namespace oakum::heap
