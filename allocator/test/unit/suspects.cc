// A real pool, in private memory, against verdicts that may be stale, repeated or made up.
#include "base/bitmap.h"
#include "heap/page_map.h"
#include "heap/pool.h"
#include "os/memory.h"
#include "support/random.h"

using namespace oakum;
using heap::Pool;
using heap::SlotSet;
using heap::WatchedSpan;

OAKUM_THREAD_LOCAL uint32_t oakum::os::locks_entered;

namespace {

constexpr size_t kSlotBytes = 640;
constexpr size_t kSlots = heap::kSliceBytes / kSlotBytes;

WatchedSpan* the_span;

// It has one span to give.
bool claim_span(WatchedSpan* span, bool) {
  if (the_span != nullptr) return false;
  span->start = os::map_anonymous(span->bytes(), heap::kSliceBytes);
  CHECK(span->start != 0 && heap::page_map::cover(span->start, span->bytes()));
  heap::page_map::assign(span->start, span->slices, span, heap::page_map::kUnowned);
  the_span = span;
  return true;
}

constinit const heap::Backing kBacking{claim_span, nullptr};

SlotSet every_slot() {
  SlotSet slots{};
  assign_bits(slots.words, 0, 8 * sizeof slots, true);
  return slots;
}

struct OneSpanPool : Pool {
  OneSpanPool() {
    size_class = heap::class_of(kSlotBytes);
    backing = &kBacking;
    growing.set(true);
  }

  // kSlots if it is full.
  size_t take() {
    bool fresh = false;
    const void* object = allocate(kSlotBytes, false, fresh);
    return object != nullptr ? (address_of(object) - the_span->start) / kSlotBytes : kSlots;
  }

  void give_back(size_t slot) { release(the_span, the_span->start + slot * kSlotBytes); }

  // Returns the slots that it freed.
  SlotSet judge(const SlotSet& unreachable) {
    SlotSet freed = unreachable;
    reclaim(the_span, freed);
    suspect(the_span, unreachable);
    check_invariants();
    return freed;
  }

  void scan_and_find_all_unreachable() {
    snapshots.add(1);
    judge(every_slot());
  }

  uint64_t objects() const { return tally.live_objects.get(); }
};

}  // namespace

TEST(it_takes_two_scans_to_free_an_object) {
  OneSpanPool pool;
  pool.take();
  pool.scan_and_find_all_unreachable();
  pool.judge(every_slot());  // the same verdict again
  CHECK(pool.objects() == 1);
  pool.scan_and_find_all_unreachable();
  CHECK(pool.objects() == 0);
}

TEST(a_scan_that_reaches_a_suspect_clears_it) {
  OneSpanPool pool;
  pool.take();
  pool.scan_and_find_all_unreachable();
  Pool::snapshots.add(1);
  pool.judge({});
  pool.scan_and_find_all_unreachable();
  CHECK(pool.objects() == 1);
}

TEST(an_object_in_a_slot_that_was_reused_since_the_snapshot_is_no_suspect) {
  OneSpanPool pool;
  const size_t slot = pool.take();
  Pool::snapshots.add(1);
  pool.give_back(slot);
  CHECK(pool.take() == slot);
  pool.judge(every_slot());
  pool.scan_and_find_all_unreachable();
  CHECK(pool.objects() == 1);
}

TEST(a_pool_whose_suspect_the_program_frees_is_never_reclaimed_from) {
  OneSpanPool pool;
  const size_t slot = pool.take();
  pool.take();
  pool.scan_and_find_all_unreachable();
  pool.give_back(slot);
  for (int scan = 0; scan < 5; ++scan) pool.scan_and_find_all_unreachable();
  CHECK(pool.hides_pointers.get() && pool.objects() == 1);
}

TEST(a_pool_that_has_started_afresh_hands_out_no_old_pointers) {
  OneSpanPool pool;
  const size_t slot = pool.take();
  pool.take();
  auto* words = pointer_to<uintptr_t>(the_span->start + slot * kSlotBytes);
  constexpr size_t kWords = kSlotBytes / sizeof *words;
  for (size_t word = 0; word < kWords; ++word) words[word] = the_span->start;
  pool.give_back(slot);
  pool.start_afresh(1);  // it has more holes than that, so it keeps its span
  CHECK(pool.take() == slot);
  for (size_t word = 0; word < kWords; ++word) CHECK(words[word] == 0);
}

TEST(the_slots_that_a_fork_skips_are_not_objects) {
  OneSpanPool pool;
  pool.take();
  pool.split_for_fork(the_span);
  CHECK(pool.take() * kSlotBytes >= os::page_bytes());
  Pool::snapshots.add(1);
  CHECK(pool.suspect(the_span, every_slot()) == 2);
  pool.scan_and_find_all_unreachable();
  CHECK(pool.objects() == 0);
}

TEST(whatever_the_verdicts_say_only_an_object_named_in_two_snapshots_of_its_own_is_freed) {
  test::Random random = test::Random::seeded();
  OneSpanPool pool;
  struct {
    bool is_live;
    uint32_t born_after;  // Pool::snapshots
    uint32_t named_in;
    int times_named;
  } model[kSlots] = {};
  model[pool.take()].is_live = true;
  size_t reclaimed = 0;
  for (int step = 0; step < 200'000; ++step) {
    const uint32_t snapshot = Pool::snapshots.get();
    const uint64_t action = random.below(4);
    if (const size_t slot = action == 0 ? pool.take() : kSlots; slot != kSlots) {
      CHECK(!model[slot].is_live);
      model[slot] = {true, snapshot, 0, 0};
    } else if (const size_t chosen = random.below(kSlots); action == 1 && model[chosen].is_live) {
      model[chosen].is_live = false;
      pool.give_back(chosen);
      pool.hides_pointers.set(false);  // or the rest would be trivial
    } else if (action == 2) {
      Pool::snapshots.add(1);
    } else if (action == 3) {
      SlotSet verdict{};
      for (uint64_t& word : verdict.words) word = random.next() & random.next();
      const SlotSet freed = pool.judge(verdict);
      for (size_t index = 0; index < kSlots; ++index) {
        auto& object = model[index];
        const bool is_named = test_bit(verdict.words, index) && object.born_after != snapshot;
        if (is_named && object.named_in != snapshot) ++object.times_named;
        if (is_named) object.named_in = snapshot;
        if (!test_bit(verdict.words, index)) object.times_named = 0;
        if (!test_bit(freed.words, index)) continue;
        CHECK(object.is_live && is_named && object.times_named >= 2);
        object.is_live = false;
        ++reclaimed;
      }
    }
  }
  CHECK(reclaimed > 1000);
}
