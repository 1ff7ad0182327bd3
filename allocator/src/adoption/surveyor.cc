#include "adoption/surveyor.h"

#include <algorithm>

#include "heap/marks.h"
#include "heap/page_heap.h"
#include "heap/pool.h"
#include "heap/small_span.h"
#include "spill/arena.h"
#include "spill/recall.h"

namespace oakum::adoption {
namespace {

using heap::kSliceBytes;
using heap::Mark;
using policy::adoption::Action;
using policy::adoption::Facts;
using policy::adoption::Pages;

// A fork waits for the round to end.
constexpr uint64_t kWorkPerRoundNs = 5'000'000;
constexpr long kFewBusySlices = 2;
constexpr Millis kShortestRevisit = 40;
constexpr Millis kLongestRevisit = 60 * kSecond;

// A visit takes about 0.1 ms, so looks that nothing calls for get half a percent of a core.
Millis idle_revisit() { return kSecond / 2 + 20 * zones::count(); }

uint64_t digest_marks(const Zone& zone) {
  uint64_t digest = 0;
  for (uintptr_t at = zone.start; at != zone.start + kZoneBytes; at += heap::marks::kWordBytes) {
    for (const Mark mark :
         {Mark::kLive, Mark::kAdopted, Mark::kAbandoned, Mark::kReadAhead, Mark::kPassed}) {
      digest = mix_bits(digest + heap::marks::word(mark, at) + 1);
    }
  }
  return digest;
}

// Only for the figures. A span's record may change meanwhile, but stays mapped.
__attribute__((no_sanitize("thread"))) uint64_t live_part_of(uint64_t bytes, uintptr_t slice) {
  const heap::Span* span = heap::page_map::span_of(slice);
  if (span == nullptr || span->size_class == heap::kLargeClass) return bytes;
  const auto* small = static_cast<const heap::SmallSpan*>(span);
  const auto* watched = static_cast<const heap::WatchedSpan*>(span);
  const bool is_watched = span->kind == heap::SpanKind::kWatched;
  const uint64_t live =
      is_watched ? watched->live : excess(small->used, small->load_remote().count());
  return min(bytes, bytes * live / max<uint64_t>(is_watched ? watched->bump : small->carved, 1));
}

// From the watched heap, which lets go only of what stays in use.
bool was_detached(uintptr_t slice) {
  return arena::range_containing(slice, kSliceBytes) != nullptr;
}

// Nothing can read these, so they may go while the rest of the slice has to wait.
void drop_covered(uintptr_t start, Slice& slice) {
  if (slice.covered == 0 || disk::queue_room() < 3 * kZoneSlices) return;
  for_each_run(slice.covered, [&](size_t offset, size_t bytes) {
    disk::queue(
        {disk::Job::kEvict, start + offset, places::file_offset(slice.place) + offset, bytes});
  });
  slice.covered = 0;
}

}  // namespace

Millis Surveyor::run(const Round& round) {
  round_ = round;
  mappings_added_ = 0;
  if (cursor_ == 0) {
    zones::discover();
    had_found_any_ = has_found_any_;
    has_found_any_ = false;
  }
  const uint64_t ends_ns = os::clock_ns(CLOCK_MONOTONIC) + kWorkPerRoundNs;
  for (Zone* zone = cursor_ != 0 ? zones::find(cursor_) : zones::all().front(); zone != nullptr;) {
    Zone* next = zone->next;
    cursor_ = zone->start;
    if (is_due(*zone)) {
      if (disk::queue_room() < 2 * kZoneSlices || os::clock_ns(CLOCK_MONOTONIC) >= ends_ns)
        return 0;
      if (!visit(*zone)) zones::destroy(zone);
      if (round_.batch != nullptr && round_.batch->is_full()) return 0;
    }
    zone = next;
  }
  cursor_ = 0;
  has_run_dry_ = round_.conditions.wants_more && !has_found_any_;
  Millis due_at = round.now + idle_revisit();
  for (const Zone* zone : Chain<Zone>{zones::all().front()}) due_at = min(due_at, zone->due_at);
  return max(excess(due_at, round.now), kShortestRevisit);
}

// Paging out waits until nothing cheaper is left.
bool Surveyor::may_begin(Action action) const {
  if (action == Action::kAdopt) return round_.batch != nullptr && !round_.batch->is_full();
  return action == Action::kSwap || has_run_dry_;
}

// A page comes back from the disk only by a major fault.
bool Surveyor::is_due(const Zone& zone) const {
  const Millis since = round_.now - zone.visited_at;
  const policy::adoption::Conditions& now = round_.conditions;
  if (since < zone.respite && !now.is_in_danger) {
    return since >= max(zone.respite / 4, kShortestRevisit) &&
           zone.marks_digest != digest_marks(zone);
  }
  if (round_.now >= zone.due_at) return true;
  if (since < kShortestRevisit) return false;
  const bool is_wanted =
      now.wants_more && (zone.has_own_pages || (zone.has_read_pages && has_run_dry_));
  const bool may_have_changed = !zone.is_all_out || zone.major_faults != round_.major_faults;
  return is_wanted || zone.marks_digest != digest_marks(zone) ||
         (may_have_changed && since >= idle_revisit() / (now.wants_more ? 5 : 1));
}

bool Surveyor::visit(Zone& zone) {
  zone.tally = {};
  zone.visited_at = round_.now;
  zone.due_at = round_.now + kLongestRevisit;
  zone.major_faults = round_.major_faults;
  zone.has_own_pages = zone.has_read_pages = false;
  zone.is_all_out = true;
  zone.marks_digest = digest_marks(zone);
  const bool was_wanted = round_.conditions.wants_more;
  is_fruitful_ = false;
  for (size_t first = 0; first < kZoneSlices; first += kWordSlices) visit_word(zone, first);
  // A target that cannot be met must not keep the keeper busy.
  const Millis longer = clamp(2 * zone.respite, kShortestRevisit, 2 * idle_revisit());
  zone.respite = was_wanted && !is_fruitful_ ? longer : 0;
  // What was movable may have been freed since, but the batch holds on to its record.
  return zone.tally.adopted != 0 || zone.tally.movable != 0 ||
         heap::marks::any(Mark::kLive, zone.start, kZoneBytes) ||
         heap::marks::any(Mark::kAbandoned, zone.start, kZoneBytes);
}

// Restoring slices from the middle of a mapping makes two more.
void Surveyor::restore(uintptr_t start, size_t slices) {
  const size_t bytes = slices * kSliceBytes;
  const bool splits = heap::marks::has(Mark::kAdopted, start - 1) &&
                      heap::marks::has(Mark::kAdopted, start + bytes);
  if ((splits && mappings_added_ >= round_.mappings_left) || !os::restore_anonymous(start, bytes)) {
    return;
  }
  mappings_added_ += splits ? 2 : 0;
  heap::page_heap::recover(start, slices);
}

void Surveyor::visit_word(Zone& zone, size_t first) {
  const size_t slice_pages = kSliceBytes / os::page_bytes();
  const uintptr_t start = zone.address_of(first);
  const uint64_t abandoned = heap::marks::word(Mark::kAbandoned, start);
  const uint64_t adopted = heap::marks::word(Mark::kAdopted, start);
  const uint64_t live = heap::marks::word(Mark::kLive, start) | adopted;
  const uint64_t passing = heap::marks::word(Mark::kReadAhead, start);
  for (size_t index = 0; index < kWordSlices; ++index) {
    Slice& slice = zone.slices[first + index];
    if (!test_bit(&live, index) || (slice.place != 0 && !test_bit(&adopted, index))) {
      zones::forget(slice);
    }
  }
  for_each_set_run(&abandoned, kWordSlices, [&](size_t index, size_t count) {
    restore(start + index * kSliceBytes, count);
  });
  zone.tally.adopted += count_bits(adopted) * kSliceBytes;
  if (live == 0) return;
  is_blind_ = !gauges_.read_page_map(start, kWordSlices * slice_pages, page_map_);
  if (is_blind_) return;
  for_each_set_run(&adopted, kWordSlices, [&](size_t index, size_t count) {
    uint8_t* resident = resident_ + index * slice_pages;
    if (os::call(SYS_mincore, start + index * kSliceBytes, count * kSliceBytes, resident) != 0) {
      __builtin_memset(resident, 1, count * slice_pages);
    }
  });

  policy::adoption::Conditions& conditions = round_.conditions;
  const auto has_come_back = [](const Slice& slice) { return slice.history.has_returned; };
  const Slice* slices = zone.slices + first;
  const bool is_busy = std::count_if(slices, slices + kWordSlices, has_come_back) > kFewBusySlices;
  conditions.patience = is_busy ? pace_.patience(conditions.is_in_danger)
                                : pace_.patience_untried(conditions.is_in_danger);
  const uint64_t returned_before = returned_pages_;
  for (const size_t index : SetBits{live & ~passing}) {
    Slice& slice = zone.slices[first + index];
    const uintptr_t address = start + index * kSliceBytes;
    const Facts facts = observe(zone, first + index, test_bit(&adopted, index));
    if (heap::marks::has(Mark::kLeftAlone, address)) continue;

    // What it would do if it were free to, which tells when to look again.
    policy::adoption::Conditions unbound = conditions;
    unbound.wants_more = true;
    const auto [action, wait] = policy::adoption::decide(slice.history, facts, unbound);
    if (wait != 0) {
      const bool is_needed = conditions.wants_more || facts.cached != 0;
      if (is_needed) zone.due_at = min(zone.due_at, round_.now + min(wait, kLongestRevisit));
      continue;
    }
    // A trial of what is known to be in use costs a copy and a pause, and is seldom worth them.
    const bool is_long_shot = is_busy || slice.history.heat != 0 || was_detached(address);
    const bool is_guess = action != Action::kAdopt && (action != Action::kDrop || is_busy);
    const bool must_wait = action == Action::kAdopt ? is_long_shot && !pace_.has_credit()
                                                    : is_guess && !pace_.may_guess();
    is_fruitful_ |= !must_wait || pace_.has_credit();
    if (must_wait && !conditions.is_in_danger) {
      if (action == Action::kDrop || conditions.wants_more) {
        zone.due_at = min(zone.due_at, round_.now + policy::adoption::Pace::kStep);
      }
      drop_covered(address, slice);
      continue;
    }
    has_found_any_ |= action == Action::kAdopt && (facts.own != 0 || slice.history.heat == 0);
    if (action == Action::kDrop || (conditions.wants_more && may_begin(action))) {
      if (is_guess)
        pace_.note_guess(
            count_bits(action == Action::kDrop ? facts.cached : facts.own | facts.mapped));
      carry_out(action, address, slice, facts);
      zone.due_at =
          min(zone.due_at, round_.now + (action == Action::kAdopt ? 0 : kShortestRevisit));
    } else {
      (action == Action::kPageOut ? zone.has_read_pages : zone.has_own_pages) = true;
    }
  }
  if (!recall.is_due(zone.faults[first / kWordSlices], returned_pages_ - returned_before)) return;
  for (const size_t index : SetBits{adopted & ~passing}) {
    const uintptr_t address = start + index * kSliceBytes;
    if (slices[index].absent != 0 && !heap::marks::has(Mark::kLeftAlone, address)) {
      policy::adoption::note_recalled(zone.slices[first + index].history, conditions.now);
      recall.bring_back(address);
    }
  }
}

// Also brings the slice's record and the zone's figures up to date.
Facts Surveyor::observe(Zone& zone, size_t index, bool is_adopted) {
  Slice& slice = zone.slices[index];
  const size_t page_bytes = os::page_bytes();
  const size_t slice_pages = kSliceBytes / page_bytes;
  const size_t base = index % kWordSlices * slice_pages;
  Facts facts{};
  Pages outside = 0;
  for (size_t page = 0; page < slice_pages; ++page) {
    using Gauges = os::MemoryGauges;
    const uint64_t entry = page_map_[base + page];
    const bool is_cached = is_adopted && (resident_[base + page] & 1) != 0;
    const auto bit = static_cast<Pages>(1U << page);
    if (Gauges::is_in_ram(entry) && Gauges::is_anonymous(entry)) {
      (Gauges::is_exclusive(entry) ? facts.own : facts.borrowed) |= bit;
    } else if (Gauges::is_in_ram(entry)) {
      facts.mapped |= is_adopted ? bit : 0;
    } else if (is_cached) {
      facts.cached |= slice.place != 0 ? bit : 0;
    } else if (is_adopted || Gauges::is_present(entry)) {
      outside |= bit;
    }
  }
  facts.is_adopted = is_adopted;
  facts.may_rewrite = !slice.is_in_doubt && places::may_rewrite(slice.place);
  if (is_adopted && slice.place == 0) slice.held = outside | slice.held;

  const uintptr_t address = zone.address_of(index);
  if (heap::marks::has(Mark::kPassed, address)) {
    heap::marks::clear(Mark::kPassed, address, kSliceBytes);
    policy::adoption::note_pass(slice.history, round_.conditions.now);
  }
  if (heap::marks::has(Mark::kLeftAlone, address))
    slice.held = slice.absent = 0;  // it may be discarded
  const Pages absent = slice.held & outside;
  const Pages arrived = policy::adoption::note(slice.history, facts, round_.conditions);
  left_pages_ += count_bits(absent & ~slice.absent);
  returned_pages_ += count_bits(slice.absent & ~absent);
  rewritten_pages_ += count_bits(arrived & facts.own);
  slice.absent = absent;
  // The kernel reads a page in to copy it, and mincore cannot see that page under its copy.
  slice.covered |= slice.place != 0 ? arrived & facts.own : 0;
  facts.cached |= slice.covered;

  const bool is_out = absent != 0 && is_adopted && (facts.mapped | facts.cached) == 0;
  zone.is_all_out &= is_out && (facts.own | facts.borrowed) == 0;
  (is_out ? heap::marks::set : heap::marks::clear)(Mark::kOutOfRam, address, kSliceBytes);
  const uint64_t absent_bytes = count_bits(absent) * page_bytes;
  const uint64_t live_bytes = absent != 0 ? live_part_of(absent_bytes, address) : 0;
  const uint64_t cache_bytes = count_bits(facts.mapped | facts.cached) * page_bytes;
  const uint64_t own_bytes = count_bits(facts.own) * page_bytes;
  const uint64_t busy_bytes = own_bytes + count_bits(facts.mapped) * page_bytes;
  const bool is_movable = !heap::marks::has(Mark::kLeftAlone, address);
  zone.tally.add(
      {.spilled = live_bytes,
       .spilled_holes = absent_bytes - live_bytes,
       .swapped = is_adopted ? 0 : absent_bytes,
       .cache = cache_bytes,
       .leaving = is_movable ? count_bits(facts.cached & ~slice.history.stuck) * page_bytes : 0,
       .in_use = is_movable && (is_adopted || slice.history.heat != 0) ? busy_bytes : 0,
       .movable = is_movable ? own_bytes + cache_bytes : 0,
       .adopted = 0});
  return facts;
}

void Surveyor::carry_out(Action action, uintptr_t start, Slice& slice, const Facts& facts) {
  const uint64_t offset = places::file_offset(slice.place);
  Pages pages = 0;
  if (action == Action::kDrop) {
    disk::queue({disk::Job::kEvict, start, offset, kSliceBytes});
    slice.history.stuck = facts.cached & ~slice.covered;
    slice.covered = 0;
  } else if (action == Action::kAdopt) {
    pages = facts.own | facts.mapped;
    round_.batch->add(start, slice, facts.own, facts.may_rewrite);
  } else {
    pages = facts.mapped | (action == Action::kSwap ? facts.own : 0);
    const auto kind = slice.place != 0 ? disk::Job::kPageOut : disk::Job::kPageOutInherited;
    const disk::Ticket ticket =
        disk::queue({kind, start, slice.place != 0 ? offset : start, kSliceBytes});
    if (action == Action::kSwap) swap_ticket_ = ticket;
    slice.held |= pages;
  }
  if (action != Action::kAdopt) {
    policy::adoption::begin(slice.history, action, pages, round_.conditions.now);
  }
  round_.wanted_bytes = excess(round_.wanted_bytes, count_bits(pages) * os::page_bytes());
  round_.conditions.wants_more = round_.wanted_bytes != 0;
}

}  // namespace oakum::adoption
