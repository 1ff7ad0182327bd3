#include "reclaim/reclaim.h"

#include "base/bitmap.h"
#include "heap/marks.h"
#include "reclaim/leak_trials.h"
#include "reclaim/reclaim_verdict.h"
#include "scan/proof.h"
#include "scan/scan_client.h"
#include "service/service.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "spill/slice_table.h"

namespace oakum::reclaim {
namespace {

using heap::WatchedSpan;

struct State {
  const os::MemoryGauges* gauges;
  bool is_allowed;
  bool has_ripe_suspects;  // the next scan may free them
  bool has_finished_trial;
  bool has_false_premise;  // in this verdict
  bool spared_all_last_time;
  Millis snapshot_at;
  uint64_t heap_bytes;
  uint64_t gross_bytes_at_scan;  // the heap and all that was reclaimed
  uint64_t reclaimed_bytes;
  uint64_t reclaimed_objects;
  uint64_t kept_level;
  uint64_t held_by_spans_bytes;  // in this verdict
  ClassVerdict classes;
};
OAKUM_TABLE State state = {};

struct Presence {
  bool is_touched;
  bool is_anonymous;
};

// The ager has unmapped all of a stale span, and its last look may be a minute old.
Presence ask_kernel(const WatchedSpan* span) {
  constexpr size_t kBatch = 256;
  Presence found{heap::marks::any(heap::Mark::kPassed, span->start, span->bytes()), false};
  const size_t pages = span->bytes() / os::page_bytes();
  for (size_t first = 0; first < pages; first += kBatch) {
    const uintptr_t start = span->start + first * os::page_bytes();
    const size_t count = min(pages - first, kBatch);
    uint64_t entries[kBatch];
    uint8_t resident[kBatch] = {};
    const bool is_blind = !state.gauges->read_page_map(start, count, entries);
    found.is_touched |=
        is_blind && os::call(SYS_mincore, start, count * os::page_bytes(), resident) != 0;
    for (size_t page = 0; page < count; ++page) {
      found.is_touched |=
          is_blind ? (resident[page] & 1) != 0 : os::MemoryGauges::is_present(entries[page]);
      found.is_anonymous |= !is_blind && os::MemoryGauges::is_anonymous(entries[page]);
    }
  }
  return found;
}

// Null unless a watched span starts there. Only the keeper destroys one.
WatchedSpan* span_starting_at(uintptr_t start) {
  if (arena::range_containing(start, heap::kSliceBytes) == nullptr) return nullptr;
  auto* span = static_cast<WatchedSpan*>(heap::page_map::span_of(start));
  return span != nullptr && span->start == start ? span : nullptr;
}

void free_abandoned(WatchedSpan* span, const heap::SlotSet& abandoned) {
  // Held throughout, so that no new object in a freed slot can become the span's sample.
  const os::Guard guard(sites::lock);
  const uint64_t slot_bytes = span->slot_bytes;
  const size_t timed_offset = span->timed_object.get() - 1;
  heap::SlotSet freed = abandoned;
  const size_t objects = span->pool->reclaim(span, freed);
  if (timed_offset < span->bytes() && test_bit(freed.words, timed_offset / slot_bytes)) {
    sites::table::remove_sample(span->start + timed_offset);
    span->timed_object.set(0);
  }
  const uint64_t bytes = objects * slot_bytes;
  auto* site = static_cast<sites::Site*>(span->pool->site);
  leak_trials::losses.of(site).reclaimed_bytes += bytes;
  state.reclaimed_bytes += bytes;
  state.reclaimed_objects += objects;
  proof::of_sites.of(site).pool_unreachable_bytes =
      excess(proof::of_sites.of(site).pool_unreachable_bytes, bytes);
  proof::last.unreachable_bytes = excess(proof::last.unreachable_bytes, bytes);
  proof::last.unreachable_objects = excess(proof::last.unreachable_objects, objects);
}

void steer_refill(WatchedSpan* span, size_t unreachable_objects, uint64_t held_bytes) {
  if (span->size_class == heap::kLargeClass) return;
  heap::Pool& pool = *span->pool;
  auto& site = *static_cast<sites::Site*>(pool.site);
  if (!pool.stays_shared.get()) unreachable_objects = 0;
  const bool may_be_anonymous = unreachable_objects != 0 && span->pages.stale == 0;
  const policy::RefillFacts facts{
      .slots = span->capacity,
      .unreachable_objects = unreachable_objects,
      .holds_more_than_itself = held_bytes > span->bytes(),
      .is_open = pool.is_open(span),
      .is_anonymous = may_be_anonymous && ask_kernel(span).is_anonymous,
      .pool_live_bytes = pool.tally.live_bytes.get(),
      .pool_hole_bytes =
          pool.tally.resident_hole_bytes() + leak_trials::losses.of(&site).draining_bytes,
      .pool_unreachable_bytes = proof::of_sites.of(&site).pool_unreachable_bytes};
  const WatchedSpan::Refill refill = policy::refill_for(span->refill, facts);
  if (refill == span->refill) return;
  const size_t objects = pool.set_refill(span, refill);
  if (refill == WatchedSpan::Refill::kNever) {
    leak_trials::losses.of(&site).draining_bytes +=
        excess(objects, unreachable_objects) * span->slot_bytes;
  }
}

// A span that turns out to be in use may point to any abandoned object, and only the next scan can
// tell which. On a large heap some span always does, so no two scans in a row are given up.
bool spares_all() { return state.has_false_premise && !state.spared_all_last_time; }

void check_premise(const Premise& premise) {
  const WatchedSpan* span = span_starting_at(premise.start);
  if (span == nullptr || state.has_false_premise) return;
  state.has_false_premise = !is_eligible(span, os::monotonic_ms()) || ask_kernel(span).is_touched;
}

void apply(const SpanVerdict* verdict, size_t bytes) {
  WatchedSpan* span = span_starting_at(verdict->start);
  if (span == nullptr || bytes != sizeof *verdict + 2 * span->bitmap_bytes()) return;
  const auto* bitmaps = reinterpret_cast<const char*>(verdict + 1);
  heap::SlotSet unreachable{};
  heap::SlotSet abandoned{};
  __builtin_memcpy(unreachable.words, bitmaps, span->bitmap_bytes());
  __builtin_memcpy(abandoned.words, bitmaps + span->bitmap_bytes(), span->bitmap_bytes());

  const bool may_free = is_eligible(span, os::monotonic_ms());
  if (may_free && !spares_all() &&
      find_bit(abandoned.words, 0, span->capacity, true) != span->capacity &&
      !ask_kernel(span).is_touched) {
    free_abandoned(span, abandoned);
  }
  const bool had_suspects = span->suspects != nullptr;
  const size_t unreachable_objects = span->pool->suspect(span, unreachable);
  state.has_ripe_suspects |= may_free && !had_suspects && span->suspects != nullptr;
  state.held_by_spans_bytes += verdict->held_bytes;
  steer_refill(span, unreachable_objects, verdict->held_bytes);
}

void receive(const scan::Record& record) {
  if (!state.is_allowed) return;
  if (const auto* classes = record.as<ClassVerdict>(kClasses)) state.classes = *classes;
  if (const auto* premise = record.as<Premise>(kPremise)) check_premise(*premise);
  if (const auto* span = record.as<SpanVerdict>(kSpan, excess(record.bytes, sizeof(SpanVerdict)))) {
    apply(span, record.bytes);
  }
}

ScanNeed need(Millis now, const ScanHistory& history) {
  if (!state.is_allowed || now < state.snapshot_at + policy::scan_gap(settings.stale_after)) {
    return ScanNeed::kNone;
  }
  const policy::ReclaimPace pace{
      .heap_bytes = state.heap_bytes,
      .reachable_bytes = proof::last.reachable_bytes,
      .grown_bytes = excess(state.heap_bytes + state.reclaimed_bytes, state.gross_bytes_at_scan),
      .awaits_verdict = state.has_ripe_suspects || state.has_finished_trial,
      .since_last_scan = excess(now, history.last_ended_at),
      .last_cost_ns = history.last_cost_ns};
  return policy::wants_reclaim_scan(pace) ? ScanNeed::kWanted : ScanNeed::kJoin;
}

bool before_snapshot(Millis) {
  heap::Pool::snapshots.add(1);
  state.snapshot_at = os::monotonic_ms();
  state.has_ripe_suspects = state.has_false_premise = false;
  state.held_by_spans_bytes = 0;
  return false;
}

void judge(scan::Marker& marker, scan::VerdictWriter& verdict) {
  write_verdict(marker, verdict, state.snapshot_at);
}

uint64_t measure_heap() {
  return service::fast_heap_bytes() + sites::table::in_all_pools(&heap::Pool::Tally::live_bytes);
}

// A chain may start at a stray word, or at a lost object that stays, watched or not.
// The caller holds sites::lock.
void end_chains() {
  uint64_t kept_bytes = state.held_by_spans_bytes;
  for (const uint64_t bytes : state.classes.held_bytes) kept_bytes += bytes;
  for (const sites::Site* site : sites::table::all()) {
    if (leak_trials::losses.of(site).lost_bytes != 0)
      kept_bytes += proof::of_sites.of(site).reachable_stale_bytes;
  }
  if (!policy::should_start_afresh(state.kept_level, kept_bytes)) return;
  for (const sites::Site* site : sites::table::all()) {
    if (site->pool == nullptr || !leak_trials::losses.of(site).is_pinned()) continue;
    site->pool->start_afresh(policy::most_hole_bytes(site->watched_bytes()));
  }
}

void finish(abi::ScanState outcome, Millis now) {
  if (outcome != abi::ScanState::kDone || !state.is_allowed) return;
  state.spared_all_last_time = spares_all();
  state.has_ripe_suspects |= state.spared_all_last_time;
  state.heap_bytes = measure_heap();
  state.gross_bytes_at_scan = state.heap_bytes + state.reclaimed_bytes;
  const os::Guard guard(sites::lock);
  leak_trials::take_proof(state.classes.held_bytes, now);
  end_chains();
}

constexpr ScanClient kClient{.need = need,
                             .before_snapshot = before_snapshot,
                             .after_snapshot = nullptr,
                             .judge = judge,
                             .receive = receive,
                             .finish = finish,
                             .changes_marks = true};

void start(Context& context) {
  if (settings.mode != abi::Mode::kReclaim) return;
  state = {};
  state.gauges = &context.gauges;
  leak_trials::losses.reserve();
  enlist_for_scans(kClient);
  // A forked child counts only what it reclaims itself.
  const os::Guard guard(sites::lock);
  for (sites::Site* site : sites::table::all()) {
    policy::forget_reclaimed(leak_trials::losses.of(site));
  }
}

void review(Context& context) {
  if (settings.mode != abi::Mode::kReclaim) return;
  state.is_allowed = context.tolerates;
  state.heap_bytes = measure_heap();
  const os::Guard guard(sites::lock);
  state.has_finished_trial = leak_trials::review(context.now, state.is_allowed);
}

uint64_t reclaimed_from(const sites::Site& site) {
  return leak_trials::losses.is_reserved() ? leak_trials::losses.of(&site).reclaimed_bytes : 0;
}

}  // namespace

constinit const Feature feature{
    .start = start,
    .review = review,
    .describe =
        [](const Context&, Figures& figures) {
          figures.reclaimed_bytes_total = state.reclaimed_bytes;
          figures.reclaimed_objects_total = state.reclaimed_objects;
        },
    .describe_site =
        [](const sites::Site& site, abi::Site& record) {
          record.reclaimed_bytes_total = site.as_requested(reclaimed_from(site));
        },
    .weigh_site = [](const sites::Site& site, uint64_t& bytes) { bytes += reclaimed_from(site); }};

}  // namespace oakum::reclaim
