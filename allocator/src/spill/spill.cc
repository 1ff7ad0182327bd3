#include "spill/spill.h"

#include "heap/page_heap.h"
#include "service/keeper.h"
#include "service/service.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "spill/ager.h"
#include "spill/disk.h"
#include "spill/page_traits.h"
#include "spill/privatize.h"
#include "spill/read_ahead.h"
#include "spill/restrictions.h"
#include "spill/routing.h"

namespace oakum::spill {
namespace {

constexpr Millis kVetWithRoomAfter = 15 * kSecond;  // short jobs are spared the search

OAKUM_TABLE PerKeeper<Ager> ager;
OAKUM_TABLE PerKeeper<ReadAhead> read_ahead;
os::Relatives relatives;
bool stayed_shared;  // at the fork that is under way
bool had_disk;       // when it was last suspended
bool has_warned;
uint64_t claimed_before;
uint64_t fast_bytes_before;

void start_disk(Context& context) {
  if (context.tolerates) disk::start(false);
}

void suspend() {
  had_disk = disk::started();
  disk::stop();
}

// Even under the kill switch, since only that thread gives back space and extends buffers.
void resume(Context&) {
  if (had_disk) disk::start(false);
}

void start(Context& context) {
  disk::reset();
  relatives = {};
  ager.build(context.gauges, relatives);
  read_ahead.build(context);
  claimed_before = arena::claimed_bytes_total.get();
  fast_bytes_before = 0;
  routing::set_patience(context.pressure.room());
  start_disk(context);
}

// It outlives a keeper, as do the pages that have left RAM.
bool has_acted;

void review(Context& context) {
  start_disk(context);
  routing::set_patience(context.pressure.room());
  routing::review_sites(context.now, !has_acted);
}

void follow_shortage(const Context& context) {
  const bool is_needed_soon =
      context.tolerates && (context.may_act || context.pressure.shortage().is_in_sight());
  if (settings.storage == Storage::kNone && context.may_act && !has_warned) {
    has_warned = true;
    service::warn_soon(
        "leaks stay in RAM, since spilling would write the heap to disk in clear text; to allow "
        "that, set OAKUM_SPILL_DIR");
  }
  if (is_needed_soon) disk::prepare_for_use();
  // A forecast must not count on spilling for a program whose code rules it out.
  const bool needs_forecast = context.tolerates && context.pressure.room_bytes() != kNoLimit &&
                              context.now - context.started_at >= kVetWithRoomAfter;
  if ((is_needed_soon || needs_forecast) && !restrictions::is_vetting()) {
    restrictions::begin_vetting();
    keeper::reload_modules();
  }
  routing::allow(context.may_act && !context.swaps_first && is_possible());
  service::switches.get()->heap_is_surging.set(context.pressure.fast_heap_is_surging());
}

// The fast heap and each pool cannot use what the others have free, so they give way to growth.
void balance_heaps() {
  const uint64_t claimed = arena::claimed_bytes_total.get() - claimed_before;
  const uint64_t fast = service::fast_heap_bytes() + heap::page_heap::idle_bytes();
  if (claimed + excess(fast, fast_bytes_before) >= kMiB) {
    for (heap::Pool* pool : sites::table::pools()) {
      if (pool->tally.resident_hole_bytes() >= kMiB) pool->reap(true);
    }
  }
  heap::page_heap::return_some_idle(claimed);
  claimed_before += claimed;
  fast_bytes_before = service::fast_heap_bytes() + heap::page_heap::idle_bytes();
}

Millis run(Context& context) {
  has_acted |= context.may_act;
  follow_shortage(context);
  balance_heaps();
  const bool evicts = may_evict(context);
  const Millis rest =
      ager->run({context.now, evicts ? context.evict_after : settings.stale_after,
                 context.busy_patience, evicts, context.pressure.is_in_danger(), context.can_adopt,
                 context.loses_to_faults, excess(context.mapping_budget(), context.mapping_count),
                 excess(context.guesses_left, context.guesses_made)});
  context.guesses_made += ager->guesses_made();
  context.mapping_count += ager->mappings_added();
  return rest;
}

os::SpillStatus status(const Context& context) {
  if (service::freedom.get() != os::sandbox::Freedom::kFull) {
    return {abi::SpillState::kSandboxed, 0};
  }
  if (!context.tolerates) return {abi::SpillState::kObserving, 0};
  if (service::memory_is_locked.get()) return {abi::SpillState::kMemoryLocked, 0};
  if (restrictions::cause() != abi::SpillState::kReady) return {restrictions::cause(), 0};
  return disk::status();
}

void describe(const Context& context, Figures& figures) {
  const os::SpillStatus spill = status(context);
  figures.spill_state = spill.state;
  figures.spill_errno = spill.error;
  figures.spill_limit_bytes = disk::limit_bytes() != kNoLimit ? disk::limit_bytes() : 0;
  figures.spill_disk_room_bytes = disk::room_bytes();
  figures.spill_file_bytes = disk::file_bytes();
  figures.background_cpu_ns_total += disk::cpu_ns();
  ager->describe(figures);
}

// After privatize_all(): lets go of what is still shared.
void leave_spill_file() {
  for (heap::Pool* pool : sites::table::pools()) pool->drop_shared_tail();
  arena::disown_ranges();
}

void before_keeper_ends(const char*& failure) {
  if (privatize_all()) {
    service::switches.get()->routing.set(false);
    leave_spill_file();
    arena::backing.is_refusing.set(true);
  } else {
    failure = "the watched heap could not be made private";
  }
}

void before_fork(const char*& failure) {
  stayed_shared = !privatize_all();
  if (stayed_shared) failure = "out of mappings: part of the heap is read-only in the forked child";
  if (disk::file_bytes() != 0) relatives.before_fork();
}

void after_fork_in_parent() {
  relatives.after_fork();
  stayed_shared = false;
}

void after_fork_in_child() {
  if (stayed_shared) write_protect_shared_slices();
  stayed_shared = false;
  leave_spill_file();
  page_traits::wipe_in_child();
}

}  // namespace

bool may_evict(const Context& context) {
  return context.tolerates && disk::started() && !service::memory_is_locked.get();
}

bool is_possible() {
  return settings.storage != Storage::kNone && disk::started() &&
         (disk::status().ok() || disk::file().is_open()) && !service::memory_is_locked.get() &&
         restrictions::cause() == abi::SpillState::kReady;
}

constinit const Feature feature{
    .lock = &arena::lock,
    .start = start,
    .review = review,
    .run = run,
    .wake = [](Context&) { return read_ahead->run(); },
    .note_modules = restrictions::vet,
    .count_holdings =
        [](Holdings& holdings) {
          holdings.cache_bytes += Ager::cache_bytes() + read_ahead->cache_bytes();
          holdings.file_bytes += disk::file_bytes();
          holdings.claimed_bytes_total += arena::claimed_bytes_total.get();
        },
    .describe = describe,
    .suspend = suspend,
    .resume = resume,
    // Afterwards the process may be unable to create a spill file.
    .before_losing_privilege =
        [](Context& context) {
          if (context.tolerates) disk::start(true);
        },
    .hand_over =
        [](uint32_t user, uint32_t group) {
          disk::file().give_to(user, group);
          disk::image_file().give_to(user, group);
        },
    .before_keeper_ends = before_keeper_ends,
    .before_fork = before_fork,
    .after_fork_in_parent = after_fork_in_parent,
    .after_fork_in_child = after_fork_in_child};

}  // namespace oakum::spill
