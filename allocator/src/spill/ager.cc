#include "spill/ager.h"

#include "heap/marks.h"
#include "os/memory.h"
#include "os/remap.h"
#include "os/report.h"
#include "service/service.h"
#include "service/settings.h"
#include "spill/disk.h"
#include "spill/privatize.h"
#include "spill/recall.h"

namespace oakum {
namespace {

using heap::kSliceBytes;
using policy::Action;
using policy::Phase;

constexpr Millis kShortestRound = 50;
constexpr Millis kRevisitAtLeastEvery = 60 * kSecond;
constexpr Millis kRefaultingLasts = 5 * kSecond;
constexpr Millis kGuessEvery = 500;
constexpr size_t kBusySiteBytes = kMiB;
constexpr size_t kRevisitGroupsPerRound = 128;
// A rewarmed slice is in RAM twice until its file range is given back.
constexpr size_t kRemapsPerRound = 512;

bool is_inherited(const arena::SpillRange& range) {
  return range.state.get() == arena::SpillRange::kInherited;
}

heap::PageCounts counts_of(const SliceRecord& slice, size_t pages) {
  const auto all = static_cast<int32_t>(pages);
  return {.stale = slice.age.stale ? all : 0,
          .spilled = slice.age.was_spilled ? all - slice.resident_pages : 0,
          .busy = slice.age.heat != 0 ? all : 0};
}

void set_cache_pages(SliceTable& table, SliceRecord& slice, size_t pages) {
  table.cache_pages += pages - slice.cache_pages;
  slice.cache_pages = pages;
}

void revisit_within(GroupRecord& group, Millis delay) {
  if (delay == 0 || (group.revisit_after != 0 && group.revisit_after <= delay)) return;
  group.revisit_after = delay;
}

disk::Ticket queue_job(disk::Job::Kind kind, const arena::SpillRange& range, size_t slice) {
  const size_t offset = slice * kSliceBytes;
  return disk::queue({kind, range.start + offset, range.file_offset + offset, kSliceBytes});
}

}  // namespace

Ager::Ager(const os::MemoryGauges& gauges, os::Relatives& relatives)
    : gauges_(gauges), relatives_(relatives), slice_pages_(kSliceBytes / os::page_bytes()) {
  heap::Pool::clock.set(os::monotonic_ms());  // or the first objects would be born old
  // What was inherited is the parent's to count, until this process maps it.
  for (size_t index = 0; index < arena::ranges_used.get(); ++index) {
    SliceTable* table = SliceTable::of(arena::ranges[index]);
    for (size_t slice = 0; table != nullptr && slice < table->slice_count; ++slice) {
      if (table->slices[slice].cache_pages == 0) continue;
      set_cache_pages(*table, table->slices[slice], 0);
      table->revisit_soon(slice);
    }
  }
}

Millis Ager::run(const Round& round) {
  heap::Pool::clock.set(round.now);
  guesses_made_ = 0;
  if (arena::ranges_used.get() == 0) return os::kForever;
  round_ = round;
  conditions_.now = round.now;
  conditions_.stale_after = settings.stale_after;
  conditions_.evict_after = round.evict_after;
  relatives_alive_ = relatives_.any_alive();
  const bool is_near = service::switches.get()->near_target.get();
  remaps_left_ = is_near ? kRemapsPerRound / 8 : kRemapsPerRound;
  mappings_added_ = 0;
  update_budget(round.now);
  revisit_spilled(round.now);
  conditions_.refaulting = is_near ? round.loses_to_faults : round.now < refaulting_until_;
  conditions_.busy_patience = round.busy_patience;
  conditions_.can_adopt = round.can_adopt;

  Millis next = os::kForever;
  for (SpillRange& range : arena::used_ranges()) next = min(next, visit_range(range));
  disk::submit();
  return max(remaps_left_ == 0 ? 0 : next, kShortestRound);
}

void Ager::update_budget(Millis now) {
  const uint64_t cpu_ns = os::clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  budget_.earn(cpu_ns - last_cpu_ns_, min(now - last_round_, 10 * kSecond) * 1'000'000);
  // Over 1% of the time since the last round, and more than a stray page or two.
  const uint64_t new_faults = counters_.major_faults - last_spill_faults_;
  if (new_faults * policy::FaultBudget::kMajorFaultNs >
      max(now - last_round_, Millis{200}) * 10'000) {
    refaulting_until_ = now + kRefaultingLasts;
  }
  last_spill_faults_ = counters_.major_faults;
  last_cpu_ns_ = cpu_ns;
  last_round_ = now;
}

// Spilled slices are otherwise never visited. One can only come back through a major fault, ours or
// a relative's.
void Ager::revisit_spilled(Millis now) {
  if (revisit_range_ >= arena::ranges_used.get()) {
    const long major_faults = os::major_faults();
    const Millis longest = relatives_alive_ ? kRevisitAtLeastEvery / 10 : kRevisitAtLeastEvery;
    if (now - swept_at_ < (major_faults != last_major_faults_ ? kSecond / 4 : longest)) return;
    last_major_faults_ = major_faults;
    swept_at_ = now;
    revisit_range_ = revisit_group_ = 0;
  }
  for (size_t left = kRevisitGroupsPerRound;
       left != 0 && revisit_range_ < arena::ranges_used.get();) {
    SliceTable* table = SliceTable::of(arena::ranges[revisit_range_]);
    if (table == nullptr || revisit_group_ >= table->group_count()) {
      ++revisit_range_;
      revisit_group_ = 0;
    } else if (GroupRecord& group = table->groups[revisit_group_++]; group.has_spilled) {
      group.revisit_after = 1;
      --left;
    }
  }
  if (revisit_range_ >= arena::ranges_used.get()) revisit_range_ = arena::kMaxRanges;
}

Millis Ager::visit_range(SpillRange& range) {
  bool closed = false;
  {
    const os::Guard guard(arena::lock);  // the frontier is final once this says so
    closed = range.state.get() == SpillRange::kClosed || is_inherited(range);
  }
  SliceTable* table = catch_up(range, conditions_.now);
  const size_t lent = table != nullptr ? table->lent_slices : 0;
  if (closed && lent == 0 && (table == nullptr || table->finished_count == table->slice_count)) {
    auto* unused = static_cast<SliceTable*>(range.table);
    arena::retire(range);
    if (unused != nullptr) heap::metadata::destroy(unused);
    return os::kForever;
  }

  Millis next = os::kForever;
  for (size_t index = (lent + kGroupSlices - 1) / kGroupSlices;
       table != nullptr && index < table->group_count(); ++index) {
    const GroupRecord& group = table->groups[index];
    const auto time_left = [&] {
      const Millis hurried = max(round_.evict_after / 4, kShortestRound - 10);
      const Millis period =
          group.heeds_pressure ? min<Millis>(group.revisit_after, hurried) : group.revisit_after;
      return excess(period, static_cast<policy::Instant>(conditions_.now - group.visited_at));
    };
    if (group.revisit_after != 0 && time_left() == 0) visit_group(range, *table, index);
    if (group.revisit_after != 0) next = min(next, time_left());
  }
  return next;
}

void Ager::visit_group(const SpillRange& range, SliceTable& table, size_t group_index) {
  const size_t first = group_index * kGroupSlices;
  const size_t count = min(kGroupSlices, table.slice_count - first);
  const uintptr_t start = range.start + first * kSliceBytes;
  GroupRecord& group = table.groups[group_index];
  if (group.retired) {
    group.revisit_after = 0;
    return;
  }
  // A slice queues at most two jobs.
  if (disk::queue_room() < 2 * count ||
      os::call(SYS_mincore, start, count * kSliceBytes, resident_) != 0) {
    return;
  }
  blind_ = !gauges_.read_page_map(start, count * slice_pages_, page_map_);

  group.visited_at = conditions_.now;
  group.revisit_after = 0;
  group.heeds_pressure = group.has_spilled = false;
  Run run{Action::kNone, first, 0};
  size_t finished = 0;
  size_t bare = 0;
  const uint64_t faults_before = counters_.major_faults;
  for (size_t index = first; index < first + count; ++index) {
    const SliceRecord& slice = table.slices[index];
    const bool is_being_read =
        heap::marks::has(heap::Mark::kReadAhead, range.start + index * kSliceBytes);
    Action action = Action::kNone;
    if (span_at(range, index) == nullptr || slice.age.phase == Phase::kDetached) {
      visit_unneeded(range, table, index, group);
    } else if (is_being_read) {
      group.has_spilled = true;
    } else {
      action = visit_live(range, table, index, group);
    }
    if (action != run.action) {
      carry_out(range, table, run);
      run = {action, index, 0};
    }
    ++run.count;
    finished += slice.finished ? 1 : 0;
    const bool is_out = slice.finished || (slice.age.was_spilled && slice.resident_pages == 0);
    const bool stays_shared =
        action == Action::kNone && slice.private_pages.get() == 0 && !is_inherited(range);
    bare += is_out && stays_shared && !is_being_read ? 1 : 0;
  }
  carry_out(range, table, run);
  if (recall.is_due(group.faults, counters_.major_faults - faults_before)) {
    for (size_t index = first; index < first + count; ++index) {
      SliceRecord& slice = table.slices[index];
      // A leak's slices may lie among those of a site that is in use.
      const heap::WatchedSpan* span = span_at(range, index);
      if (span != nullptr && span->pool->tally.busy_bytes.get() >= kBusySiteBytes &&
          slice.age.was_spilled && slice.age.phase != Phase::kDetached &&
          slice.resident_pages < slice_pages_) {
        policy::note_recalled(slice.age, conditions_.now);
        recall.bring_back(range.start + index * kSliceBytes);
      }
    }
    revisit_within(group, kGuessEvery);
  } else if (bare == kGroupSlices && !group.is_bare)
    drop_page_tables(range, start, group);
  group.is_bare = bare == kGroupSlices;
  if (finished != kGroupSlices) return;
  if (settings.mode == abi::Mode::kReclaim && mappings_added_ < round_.mappings_left) {
    retire_group(range, table, group_index);
    mappings_added_ += 2;
  } else {
    // Recent kernels free the page tables that one call empties. A stray access still succeeds.
    os::advise(start, kGroupBytes, MADV_DONTNEED);
  }
}

// They would take a five-hundredth of all that is spilled. A touch that came just before is then
// seen only in the page cache.
void Ager::drop_page_tables(const SpillRange& range, uintptr_t start, GroupRecord& group) {
  os::drop_page_tables(start, kGroupBytes, range.start - 2 * kGroupBytes);
  os::call(SYS_mincore, start, kGroupBytes, resident_);
  for (size_t page = 0; page < kGroupSlices * slice_pages_; ++page) {
    const uintptr_t address = start + page * os::page_bytes();
    if ((resident_[page] & 1) == 0 || heap::page_map::span_of(address) == nullptr) continue;
    heap::marks::set(heap::Mark::kPassed, address, 1);
    group.revisit_after = 1;
  }
}

// Also brings the slice's page counts up to date.
policy::SliceFacts Ager::observe(const SpillRange& range, SliceTable& table, size_t index) {
  SliceRecord& slice = table.slices[index];
  const size_t base = index % kGroupSlices * slice_pages_;
  policy::SliceFacts facts{};
  uint32_t present = 0;
  for (size_t page = base; page < base + slice_pages_; ++page) {
    facts.resident_pages += resident_[page] & 1;
    present += !blind_ && os::MemoryGauges::is_present(page_map_[page]) ? 1 : 0;
    facts.anonymous_pages += !blind_ && os::MemoryGauges::is_anonymous(page_map_[page]) ? 1 : 0;
  }
  const bool probed = slice.age.phase == Phase::kProbed;
  facts.pages = slice_pages_;
  facts.blind = blind_;
  facts.touched = probed
                      ? !blind_ && os::MemoryGauges::is_present(page_map_[base + slice.probe_page])
                      : present != 0;
  facts.is_private = slice.private_pages.get() != 0 || is_inherited(range);
  facts.partly_shared = facts.is_private && !is_wholly_private(range, slice);
  facts.eviction_done = disk::is_done(slice.ticket);

  const uint32_t left = excess(slice.resident_pages, facts.resident_pages);
  const uint32_t arrived = excess(facts.resident_pages, slice.resident_pages);
  const bool evicting = slice.age.phase == Phase::kEvicting;
  const bool unmapped = slice.age.phase != Phase::kMapped && !evicting;
  const uint32_t returned = slice.age.was_spilled && (present != 0 || blind_) ? arrived : 0;
  // Pages that were read ahead cost no fault of their own.
  const uint32_t major =
      returned != 0 ? min<long>(returned, os::major_faults() - counted_faults_) : 0;
  counted_faults_ += major;
  const uint32_t minor = unmapped && facts.touched ? (probed ? 1 : excess(present, returned)) : 0;
  counters_.evicted_bytes += evicting ? left * os::page_bytes() : 0;
  counters_.returned_bytes += returned * os::page_bytes();
  counters_.major_faults += major;
  counters_.minor_faults += minor;
  budget_.spend(major * policy::FaultBudget::kMajorFaultNs +
                minor * policy::FaultBudget::kMinorFaultNs);

  slice.resident_pages = facts.resident_pages;
  const uint32_t ours = is_inherited(range) ? present : facts.resident_pages;
  set_cache_pages(table, slice, excess(ours, facts.anonymous_pages));
  return facts;
}

Action Ager::visit_live(const SpillRange& range, SliceTable& table, size_t index,
                        GroupRecord& group) {
  SliceRecord& slice = table.slices[index];
  heap::WatchedSpan* span = span_at(range, index);
  const heap::PageCounts before = counts_of(slice, slice_pages_);
  policy::SliceFacts facts = observe(range, table, index);
  facts.filled = static_cast<int32_t>(span->filled_at.get() - slice.age.since) >= 0;
  facts.site_is_growing = span->pool->growing.get();
  facts.site_is_busy = span->pool->tally.busy_bytes.get() >= kBusySiteBytes;
  const uintptr_t start = range.start + index * kSliceBytes;
  facts.was_passed = heap::marks::has(heap::Mark::kPassed, start) && facts.eviction_done;
  if (facts.was_passed) heap::marks::clear(heap::Mark::kPassed, start, kSliceBytes);
  facts.must_stay_shared = span->pool->stays_shared.get();
  // Near the target, busy_patience is what holds the faults down.
  conditions_.may_fault = budget_.has_credit() || service::switches.get()->near_target.get();
  // Guesses are made a few at a time, or their cost would show only after all had been made.
  const bool is_guess = policy::is_guess(slice.age, facts) && !round_.is_in_danger;
  const bool must_wait = is_guess && guesses_made_ >= round_.guesses_left;
  conditions_.may_evict = round_.may_evict && !must_wait;
  conditions_.may_remap =
      remaps_left_ != 0 && !round_.is_in_danger && mappings_added_ < round_.mappings_left;

  const Action action = policy::advance(slice.age, facts, conditions_);
  OAKUM_ASSERT(!facts.is_private || (action != Action::kUnmap && action != Action::kUnmapOnePage));
  OAKUM_ASSERT(action != Action::kDetach || is_wholly_private(range, slice));
  if (action == Action::kMakePrivate || action == Action::kDetach) --remaps_left_;
  if (is_guess && slice.age.phase == Phase::kEvicting) guesses_made_ += facts.resident_pages;
  if (must_wait && round_.may_evict && !round_.loses_to_faults) revisit_within(group, kGuessEvery);

  const heap::PageCounts after = counts_of(slice, slice_pages_);
  if (!(after == before)) {
    span->pool->recount(span, {after.stale - before.stale, after.spilled - before.spilled,
                               after.busy - before.busy});
  }
  revisit_within(
      group, action == Action::kDetach ? 1 : policy::revisit_after(slice.age, facts, conditions_));
  group.heeds_pressure |=
      round_.may_evict && policy::heeds_pressure(slice.age) && slice.cache_pages != 0;
  group.has_spilled |= slice.age.was_spilled;
  const bool is_out = slice.age.was_spilled && facts.resident_pages == 0;
  (is_out ? heap::marks::set : heap::marks::clear)(heap::Mark::kOutOfRam, start, kSliceBytes);
  return action;
}

// A slice that is dead or detached needs its file range no more, unless a relative does.
void Ager::visit_unneeded(const SpillRange& range, SliceTable& table, size_t index,
                          GroupRecord& group) {
  SliceRecord& slice = table.slices[index];
  if (slice.finished) return;
  group.has_detached |= slice.age.phase == Phase::kDetached;
  if (!slice.dead && span_at(range, index) == nullptr) {
    slice.dead = true;
    os::advise(range.start + index * kSliceBytes, kSliceBytes, MADV_DONTNEED);
  }
  if (!slice.punched && !is_inherited(range)) {
    if (index >= table.forked_slices || !relatives_alive_) {
      slice.punched = true;
      slice.ticket = queue_job(disk::Job::kPunch, range, index);
    } else if (slice.cache_pages != 0) {
      slice.ticket = queue_job(disk::Job::kEvict, range, index);
    }
  }
  set_cache_pages(table, slice, 0);
  if ((!slice.punched && !is_inherited(range)) || !disk::is_done(slice.ticket)) {
    revisit_within(group, 2 * kSecond);
  } else if (slice.dead) {
    slice.finished = true;
    ++table.finished_count;
  }
}

void Ager::carry_out(const SpillRange& range, SliceTable& table, const Run& run) {
  if (run.action == Action::kNone) return;
  if (run.action == Action::kMakePrivate) {
    if (!privatize_slices(range, run.first, run.first + run.count)) return;
    mappings_added_ += 2;
    counters_.rewarmed_bytes += run.count * kSliceBytes;
    return;
  }
  // Only shared slices are ever unmapped: on a private one this would lose data.
  if (run.action == Action::kUnmap) {
    os::advise(range.start + run.first * kSliceBytes, run.count * kSliceBytes, MADV_DONTNEED);
    return;
  }
  for (size_t index = run.first; index < run.first + run.count; ++index) {
    SliceRecord& slice = table.slices[index];
    const uintptr_t start = range.start + index * kSliceBytes;
    if (run.action == Action::kUnmapOnePage) {
      slice.probe_page = (slice.probe_page + 7) % slice_pages_;
      os::advise(start + slice.probe_page * os::page_bytes(), os::page_bytes(), MADV_DONTNEED);
    } else if (run.action == Action::kDetach) {
      if (os::advise(start, kSliceBytes, os::kAdvisePopulateWrite)) {
        heap::marks::set(heap::Mark::kLive, start, kSliceBytes);
        continue;
      }
      slice.age.phase = Phase::kMapped;  // some page may still need the file
      slice.age.cannot_detach = true;
    } else if (is_inherited(range)) {
      slice.ticket = queue_job(disk::Job::kPageOutInherited, range, index);
    } else {
      const auto kind = run.action == Action::kEvict ? disk::Job::kEvict : disk::Job::kPageOut;
      slice.ticket = queue_job(kind, range, index);
    }
  }
}

void Ager::describe(abi::Totals& totals) const {
  totals.evicted_bytes_total = counters_.evicted_bytes;
  totals.returned_bytes_total = counters_.returned_bytes;
  totals.rewarmed_bytes_total = counters_.rewarmed_bytes;
  totals.ageing_faults_total = counters_.minor_faults;
  totals.spill_faults_total = counters_.major_faults;
  totals.fault_cost_ns_total = counters_.minor_faults * policy::FaultBudget::kMinorFaultNs +
                               counters_.major_faults * policy::FaultBudget::kMajorFaultNs;
}

uint64_t Ager::cache_bytes() {
  uint64_t bytes = disk::warm_reserve_bytes();
  for (const SpillRange& range : arena::used_ranges()) {
    const SliceTable* table = SliceTable::of(range);
    if (table == nullptr) continue;
    const size_t unseen_bytes = range.frontier.load(kAcquire) - table->slice_count * kSliceBytes;
    bytes += table->cache_pages * os::page_bytes() + unseen_bytes;
  }
  return bytes;
}

}  // namespace oakum
