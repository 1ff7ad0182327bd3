#include "adoption/adopter.h"

#include <utility>

#include "adoption/moves.h"
#include "adoption/site_shares.h"
#include "adoption/surveyor.h"
#include "heap/marks.h"
#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "pause/pacer.h"
#include "service/mapping_census.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "spill/pace_policy.h"
#include "spill/recall.h"
#include "spill/restrictions.h"
#include "spill/spill.h"

namespace oakum::adoption {
namespace {

using abi::AdoptionState;
using os::pause::Outcome;
using policy::adoption::Pace;

constexpr uint64_t kUsualPauseWorkNs = 1'000'000;
constexpr uint64_t kLongestPauseWorkNs = 8'000'000;
constexpr Millis kRetryObstacleAfter = kEager ? 100 : kSecond;
constexpr Millis kRetryForbiddenAfter = 60 * kSecond;
constexpr Millis kKeepBatchFor = kSecond;
constexpr Millis kRecountMappingsEvery = 2 * kSecond;
// A write to an adopted page: its fault and copy, and its share of the pause that took it.
constexpr uint64_t kRewriteNs = 6'000;

// Mapped only while adopting. It is here so that a forked child can give it back.
Batch* batch;
// It outlives a keeper, as the mappings do.
bool has_adopted;
os::Event caught_up_event;
std::atomic<uint32_t> paces_set;  // release and acquire pass on the last

bool may_grow() {
  const size_t bound = service::switches.get()->paced_from_heap_bytes.get();
  return bound == 0 || service::fast_heap_bytes() < bound;
}

bool is_copy_awaited() { return service::switches.get()->awaited_copy_bytes.get() != 0; }

void drop_batch() {
  if (batch != nullptr) heap::metadata::destroy(batch);
  batch = nullptr;
}

// Decides how much has to go, and takes each batch from the survey through the disk to its pauses.
// It belongs to the keeper.
class Adopter {
 public:
  explicit Adopter(Context& context) : context_(context), surveyor_(context.gauges, pace_) {
    recall = {};
    drop_batch();
    zones::destroy_all();
    places::forget_all();
    site_shares::reserve();
    stepped_at_ = context.now;
    cpu_ns_ = os::clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    major_faults_ = os::major_faults();
  }

  // Returns how soon it wants the next round.
  Millis run() {
    const uint64_t excess_bytes = !context_.may_act ? 0
                                  : kEager          ? kNoLimit
                                                    : context_.pressure.excess_bytes();
    wanted_bytes_ = excess(excess_bytes, tally_.leaving);
    Millis rest = os::kForever;
    pace_.note_guess(std::exchange(context_.guesses_made, 0));
    if (context_.may_act || has_adopted || disk::file_bytes() != 0) follow_losses();
    context_.loses_to_faults = !pace_.has_credit() && !is_in_danger();
    context_.busy_patience = excess(pace_.patience(is_in_danger()), Pace::kLeastPatience);
    if (wanted_bytes_ != 0 || has_adopted || zones::count() != 0) {
      if (has_batch_) rest = tend_batch();
      if (!has_batch_) rest = survey();
    }
    context_.guesses_left = pace_.guesses_left();
    context_.can_adopt = pacer_.works() && state_ == AdoptionState::kReady &&
                         lasting_obstacle() == AdoptionState::kReady;
    set_pace();
    if (context_.is_new_second && has_adopted) site_shares::update(context_.now);
    if (is_copy_awaited()) return 0;
    // The heap does not grow while the program fills what it has, so nothing else wakes the keeper.
    return context_.may_act ? min<Millis>(rest, context_.pressure.time_to_target() / 2) : rest;
  }

  void cancel_batch() const {
    if (has_batch_) batch->cancel();
  }

  void count(Holdings& holdings) const {
    holdings.cache_bytes += tally_.cache;
    holdings.swapped_bytes += tally_.swapped;
  }

  void describe(Figures& figures) const {
    const uint64_t page_bytes = os::page_bytes();
    figures.spilled_bytes += tally_.spilled;
    figures.spilled_hole_bytes += tally_.spilled_holes;
    figures.evicted_bytes_total += surveyor_.left_pages_total() * page_bytes;
    figures.returned_bytes_total += surveyor_.returned_pages_total() * page_bytes;
    figures.spill_faults_total += faults_total_;
    figures.fault_cost_ns_total += fault_cost_ns_total_;
    figures.adopted_bytes = tally_.adopted;
    figures.adopted_pages_total = adopted_pages_;
    const AdoptionState obstacle = lasting_obstacle();
    figures.adoption_state = obstacle != AdoptionState::kReady ? obstacle : state_;
    if (context_.swaps_first) figures.adoption_state = AdoptionState::kSwapping;
    if (!context_.may_act) return;

    const auto [target_bytes, usage_bytes] = context_.pressure.room();
    if (target_bytes == 0 || usage_bytes <= target_bytes) return;
    // Of the process's own footprint, since a cgroup's use is that of all its processes.
    const bool can_move = figures.adoption_state == AdoptionState::kReady || context_.swaps_first;
    const uint64_t watched_bytes = excess(figures.spill_cache_bytes, tally_.cache);
    const uint64_t busy_bytes = sites::table::in_all_pools(&heap::Pool::Tally::busy_bytes);
    const uint64_t movable_bytes = watched_bytes + (can_move ? tally_.movable : tally_.in_use);
    figures.over_target_bytes = usage_bytes - target_bytes;
    figures.unmovable_bytes = excess(figures.footprint_bytes, movable_bytes);
    figures.in_use_bytes = min(tally_.in_use + min(watched_bytes, busy_bytes),
                               figures.footprint_bytes - figures.unmovable_bytes);
  }

 private:
  bool is_in_danger() const { return context_.may_act && context_.pressure.is_in_danger(); }

  // Holding the program back helps only while there is something to adopt.
  void set_pace() {
    if (has_batch_ || (wanted_bytes_ == 0 && !is_in_danger())) kept_up_at_ = context_.now;
    const uint64_t allowance = context_.pressure.growth_allowance();
    const bool helps = context_.may_act && allowance != kNoLimit &&
                       context_.now < kept_up_at_ + kSecond && state_ == AdoptionState::kReady &&
                       lasting_obstacle() == AdoptionState::kReady;
    Published<size_t>& bound = service::switches.get()->paced_from_heap_bytes;
    const bool was_paced = bound.get() != 0;
    bound.set(helps ? service::fast_heap_bytes() + allowance : 0);
    paces_set.fetch_add(1, kRelease);
    if (was_paced || is_copy_awaited()) caught_up_event.notify();
  }

  AdoptionState lasting_obstacle() const {
    if (!context_.tolerates || !settings.compact || settings.quarantine) return AdoptionState::kOff;
    if (!spill::is_possible()) return AdoptionState::kNoSpillFile;
    if (service::memory_may_stay_pinned.get() || os::OldPages::has_unruly_writer.get()) {
      return AdoptionState::kMemoryPinned;
    }
    return !os::pause::kAreAvailable || surveyor_.is_blind() ? AdoptionState::kPauseForbidden
                                                             : AdoptionState::kReady;
  }

  // All of the process's major faults count against the pace, since memory that we leave in RAM
  // costs it nothing. Only those on our pages are reported.
  void follow_losses() {
    const Millis elapsed = context_.now - stepped_at_;
    if (elapsed < Pace::kStep) return;
    const uint64_t cpu_ns = os::clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    const long major_faults = os::major_faults();
    const uint64_t faults = major_faults - major_faults_;
    const uint64_t rewritten = surveyor_.rewritten_pages_total() - rewritten_pages_;
    pace_.step(
        cpu_ns - cpu_ns_, elapsed * 1'000'000,
        disk::file_bytes() != 0 || has_adopted ? faults * fault_ns_ + rewritten * kRewriteNs : 0);
    const Pressure& pressure = context_.pressure;
    const bool must_relieve = !pace_.has_credit() && context_.tolerates && !pressure.is_in_danger();
    recall.step(must_relieve ? pressure.room_for_scan(Pressure::Bound::kMachine, 0) : 0,
                elapsed * 1'000'000, fault_ns_);
    unexplained_faults_ = min(unexplained_faults_ + faults, uint64_t{1} << 20);
    const uint64_t ours =
        min(unexplained_faults_, surveyor_.returned_pages_total() - returned_pages_);
    unexplained_faults_ -= ours;
    faults_total_ += ours;
    fault_cost_ns_total_ += ours * fault_ns_ + rewritten * kRewriteNs;
    stepped_at_ = context_.now;
    cpu_ns_ = cpu_ns;
    major_faults_ = major_faults;
    rewritten_pages_ += rewritten;
    returned_pages_ = surveyor_.returned_pages_total();
  }

  // That also finds the rings and devices through which pages may stay pinned.
  void count_mappings() {
    service::has_new_shared_mapping.store(false);
    context_.mapping_count = take_mapping_census(context_.maps);
    recount_at_ = context_.now + kRecountMappingsEvery;
  }

  size_t mappings_left() {
    const size_t budget = context_.max_mappings / 8 * 3;
    if (context_.mapping_count >= budget && context_.now >= recount_at_) {
      count_mappings();
    }
    return excess(budget, context_.mapping_count);
  }

  // Nothing is written until a pause has been seen to work.
  bool get_ready() {
    if (mappings_left() < 2 * Batch::kMaxSlices) return give_up(AdoptionState::kOutOfMappings);
    if (!pacer_.works() && pacer_.is_due()) {
      count_mappings();
      note_pause(os::pause::run([] {}, service::worker_thread.id()));
    }
    if (!pacer_.works()) return false;
    if (batch == nullptr) batch = heap::metadata::create<Batch>();
    if (context_.now >= looked_for_relatives_at_ + kSecond) {
      places::look_for_relatives();
      looked_for_relatives_at_ = context_.now;
    }
    return batch != nullptr;
  }

  Millis survey() {
    if (wanted_bytes_ != 0) heap::page_heap::return_some_idle(min<uint64_t>(wanted_bytes_, kGiB));
    const bool may_swap = context_.swaps_first && disk::started();
    const bool is_swapping = !disk::is_done(surveyor_.swap_ticket());
    // Neither the footprint nor swap shows what is still queued.
    if (may_swap) {
      wanted_bytes_ = is_swapping ? 0 : min(wanted_bytes_, context_.pressure.usable_swap_bytes());
    }
    const bool may_adopt = lasting_obstacle() == AdoptionState::kReady &&
                           context_.now >= retry_at_ && restrictions::is_vetting() &&
                           disk::has_file();
    const bool is_ready =
        may_adopt && wanted_bytes_ != 0 && !may_swap && surveyor_.has_candidates() && get_ready();
    const bool may_evict = spill::may_evict(context_);
    Millis rest = surveyor_.run({.conditions = {.now = static_cast<uint32_t>(context_.now),
                                                .patience = pace_.patience(is_in_danger()),
                                                .is_in_danger = is_in_danger(),
                                                .wants_more = wanted_bytes_ != 0 && may_evict,
                                                .may_adopt = may_adopt,
                                                .may_swap = may_swap},
                                 .now = context_.now,
                                 .batch = is_ready ? batch : nullptr,
                                 .wanted_bytes = wanted_bytes_,
                                 .mappings_left = mappings_left(),
                                 .major_faults = os::major_faults()});
    context_.mapping_count += surveyor_.mappings_added();
    has_adopted |= may_swap && wanted_bytes_ != 0;
    if (context_.now >= tidy_at_) tidy_at_ = context_.now + (places::tidy() ? kSecond : 0);
    disk::submit();
    tally_ = {};
    for (const Zone* zone : Chain<Zone>{zones::all().front()}) tally_.add(zone->tally);

    if (batch != nullptr && !batch->is_empty()) {
      has_batch_ = batch->store();
      if (!has_batch_) batch->finish();
      batch_used_at_ = context_.now;
    } else if (context_.now >= batch_used_at_ + kKeepBatchFor) {
      drop_batch();
    }
    if (!has_adopted && !has_batch_ && !context_.may_act) zones::destroy_all();
    if (wanted_bytes_ != 0 || is_swapping)
      rest = min(rest, max(Pace::kStep / 2, excess(retry_at_, context_.now)));
    return rest;
  }

  Millis tend_batch() {
    if (!batch->is_stored()) return Pace::kStep;  // the disk thread wakes the keeper
    // liburing sets a ring up without libc, which matters only with direct I/O.
    if (pacer_.is_due() &&
        (service::has_new_shared_mapping.load() || service::memory_may_be_pinned.get())) {
      count_mappings();
    }
    if (lasting_obstacle() != AdoptionState::kReady || !pacer_.works()) batch->cancel();
    if (!batch->is_done() && pacer_.is_due()) {
      // Where stopping the threads takes long, the work may take as long again.
      const uint64_t work_ns =
          is_in_danger() ? kLongestPauseWorkNs
                         : clamp(last_pause_ns_ / 2, kUsualPauseWorkNs, kLongestPauseWorkNs);
      has_adopted = true;
      const Batch::Step step = batch->step(context_.gauges, work_ns);
      adopted_pages_ += step.pages;
      context_.mapping_count += step.mappings_added;
      tally_.cache += step.pages * os::page_bytes();
      tally_.leaving += (step.pages + step.leaving_pages) * os::page_bytes();
      if (!step.is_out_of_mappings) note_pause(step.pause);
      if (step.is_pinned || step.is_out_of_mappings) {
        give_up(step.is_pinned ? AdoptionState::kMemoryPinned : AdoptionState::kOutOfMappings);
        batch->cancel();
      }
    }
    if (!batch->is_done()) return excess(pacer_.next_at(), context_.now);
    if (!batch->refusal().ok()) give_up(AdoptionState::kNoDiskSpace);
    if (batch->read_ns() != 0)
      fault_ns_ = (3 * fault_ns_ + min(batch->read_ns(), 2 * fault_ns_)) / 4;
    batch->finish();
    has_batch_ = false;
    return 0;
  }

  // Pauses take 4% of the time; a tenth far over the target; and half to keep the process alive.
  void note_pause(const os::pause::Result& pause) {
    const bool is_far_over = wanted_bytes_ >= 32 * kMiB;
    const bool goes_on = pacer_.note(pause, is_in_danger() ? 1 : is_far_over ? 9 : 24);
    if (pause.outcome == Outcome::kDone) {
      last_pause_ns_ = min(pause.stood_still_ns, 2 * max(last_pause_ns_, kUsualPauseWorkNs));
      state_ = AdoptionState::kReady;
    }
    if (goes_on) return;
    give_up(pause.outcome == Outcome::kForbidden ? AdoptionState::kPauseForbidden
            : pause.outcome == Outcome::kUnsafe  ? AdoptionState::kPauseUnsafe
                                                 : AdoptionState::kPauseSlow);
  }

  bool give_up(AdoptionState state) {
    state_ = state;
    retry_at_ = context_.now + (state == AdoptionState::kPauseForbidden ? kRetryForbiddenAfter
                                                                        : kRetryObstacleAfter);
    return false;
  }

  Context& context_;
  Pace pace_;
  Surveyor surveyor_;
  os::pause::Pacer pacer_;
  Tally tally_{};
  uint64_t wanted_bytes_ = 0;
  AdoptionState state_ = AdoptionState::kReady;
  bool has_batch_ = false;
  Millis kept_up_at_ = 0;
  Millis batch_used_at_ = 0;
  Millis retry_at_ = 0;
  Millis recount_at_ = 0;
  Millis tidy_at_ = 0;
  Millis looked_for_relatives_at_ = 0;
  uint64_t last_pause_ns_ = 0;

  // As of the pace's last step.
  Millis stepped_at_ = 0;
  uint64_t cpu_ns_ = 0;
  long major_faults_ = 0;
  uint64_t returned_pages_ = 0;
  uint64_t rewritten_pages_ = 0;
  uint64_t unexplained_faults_ = 0;
  uint64_t fault_ns_ = policy::FaultBudget::kMajorFaultNs;

  uint64_t adopted_pages_ = 0;
  uint64_t faults_total_ = 0;
  uint64_t fault_cost_ns_total_ = 0;
};

OAKUM_TABLE PerKeeper<Adopter> adopter;

}  // namespace

void keep_pace(size_t slices) {
  if (OAKUM_LIKELY(may_grow())) return;
  service::keeper_event.notify();
  caught_up_event.wait_until(may_grow, min<Millis>(10 * slices, 200));
}

void make_room_for_copy(size_t bytes) {
  service::Switches& switches = *service::switches.get();
  const size_t risky_bytes = switches.risky_copy_bytes.get();
  if (risky_bytes == 0 || bytes < risky_bytes || os::locks_entered != 0) return;
  switches.awaited_copy_bytes.set(bytes);
  const uint32_t seen = paces_set.load(kAcquire);
  service::keeper_event.notify();
  // The round that is under way may have measured already.
  caught_up_event.wait_until([=] { return paces_set.load(kAcquire) - seen >= 2 && may_grow(); },
                             min<Millis>(10 * heap::slices_for(bytes), 10 * kSecond));
  switches.awaited_copy_bytes.set(0);
}

bool move_pages(const heap::Span* from, const heap::Span* to) {
  if (!service::may_be_used() || service::memory_is_locked.get() ||
      heap::marks::any(heap::Mark::kLeftAlone, from->start, from->bytes())) {
    return false;
  }
  const os::Guard guard(service::lock);
  const heap::Span* spans[] = {from, to};
  const auto task = [](void* context) {
    const auto* both = static_cast<const heap::Span* const*>(context);
    adopter->cancel_batch();
    move_slices(*both[0], *both[1], true);
  };
  if (!service::run_on_keeper(task, static_cast<void*>(spans))) move_slices(*from, *to, false);
  return true;
}

constinit const Feature feature{
    .start = [](Context& context) { adopter.build(context); },
    .run = [](Context&) { return adopter->run(); },
    .count_holdings =
        [](Holdings& holdings) {
          if (adopter.is_built()) adopter->count(holdings);
        },
    .describe = [](const Context&, Figures& figures) { adopter->describe(figures); },
    .describe_site = site_shares::describe};

}  // namespace oakum::adoption
