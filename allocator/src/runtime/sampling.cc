#include "runtime/sampling.h"

#include "heap/arena.h"
#include "heap/page_map.h"
#include "policy/routing.h"
#include "runtime/huge_pages.h"
#include "runtime/lifetimes.h"
#include "runtime/placement.h"
#include "runtime/service.h"
#include "runtime/specimens.h"
#include "runtime/staleness.h"
#include "sites/routes.h"
#include "sites/site_table.h"

namespace oakum::runtime::sampling {

uint64_t samples_total;
uint64_t dropped_samples_total;

namespace {

void apply_route(sites::Site* site, bool routing) {
  const policy::PoolFacts facts{
      .live_bytes = site->watched_bytes(),
      .resident_hole_bytes = site->pool != nullptr ? site->pool->tally.resident_hole_bytes() : 0,
      .memory_is_short = heap::arena::near_target.get()};
  const bool pinned = site->losses.is_pinned();
  const bool routed = routing && (pinned || policy::should_route(site->growth, facts));
  if (site->pool == nullptr && !(routed && sites::table::ensure_pool(site))) return;
  if (site->growth.growing && !site->pool->growing.get()) site->pool->forget_peak();
  site->pool->growing.set(site->growth.growing || pinned);
  site->pool->stays_shared.set(site->losses.standing == sites::Losses::Standing::kLeaking);
  sites::routes::set_routed(site, routed);
}

void judge_churn(sites::Site* site) {
  // Near the target, a leak must not slip into the fast heap for the sake of speed.
  if (site->pool == nullptr || heap::arena::near_target.get()) return;
  policy::note_churn(site->growth, site->pool->tally.allocations_since_peak.get(),
                     site->live_bytes(), os::monotonic_ms());
  if (!site->growth.growing) apply_route(site, service::switches.get()->routing.get());
}

void judge_growth(sites::Site* site, const Request& request, uint64_t added_bytes) {
  if (site->growth.growing) return judge_churn(site);
  const service::Switches& switches = *service::switches.get();
  const uint64_t pooled_bytes = heap::arena::claimed_bytes_total.get() + huge_pages::used_bytes();
  const policy::SampleFacts facts{
      .site_live_bytes = site->live_bytes() + added_bytes,
      .site_error_bytes = static_cast<uint64_t>(__builtin_sqrt(site->sampled.live_bytes_variance)),
      .object_bytes = request.slot_bytes,
      .heap_bytes = service::fast_heap_bytes() + pooled_bytes,
      .heap_live_bytes =
          service::kStartAfterGrowthBytes + sites::table::sampled_live_bytes() + pooled_bytes,
      .patient_heap_bytes = switches.patient_heap_bytes.get(),
      .site_live_objects = site->sampled.live_objects,
      .is_regrown_buffer = request.regrown,
      .site_has_freed = site->sampled.has_freed,
      .heap_is_surging = switches.heap_is_surging.get()};
  if (facts.site_live_bytes <= site->growth.peak_bytes) return;
  policy::note_sample(site->growth, facts, os::monotonic_ms());
  if (site->growth.growing) apply_route(site, switches.routing.get());
}

}  // namespace

sites::routes::Route record(const Request& request, uintptr_t object, bool may_route,
                            void** specimen) {
  const double probability = sites::hit_probability(request.slot_bytes, request.interval_bytes);
  const os::Guard guard(sites::lock);
  static sites::Stack stack;  // under the lock; a coroutine's stack may be small
  const bool had_asked = sites::unwinder::wants_modules.get();
  sites::Site* site = sites::unwinder::unwind(request.caller, stack)
                          ? sites::table::find_or_add(stack, request.size_class)
                          : nullptr;
  if (site == nullptr) {
    ++dropped_samples_total;
    if (!had_asked && sites::unwinder::wants_modules.get()) heap::arena::keeper_bell.ring();
    return {};
  }
  site->requested_bytes += request.bytes;
  site->slot_bytes += request.slot_bytes;
  judge_growth(site, request,
               static_cast<uint64_t>(static_cast<double>(request.slot_bytes) / probability));
  if (request.interval_bytes < specimens::sample_interval_bytes.get()) {
    placement::notice_growth(site, service::fast_heap_bytes());
  }
  const bool routed = site->routed && service::switches.get()->routing.get();
  // A large object has tried its placed pool already.
  const bool placed = site->placed && request.size_class != heap::kLargeClass;
  if (may_route && (routed || placed)) {
    return {routed ? site->pool : nullptr, placed ? site->placed_pool : nullptr, site->common};
  }
  ++samples_total;
  if (specimen != nullptr) {
    *specimen = specimens::try_take(*site, request, probability);
    if (*specimen != nullptr) object = address_of(*specimen);
  }
  sites::table::add_sample(site, object, request.slot_bytes, probability);
  return {};
}

void record_pooled(const Request& request, uintptr_t object) {
  const os::Guard guard(sites::lock);
  sites::table::add_pooled_sample(
      static_cast<heap::WatchedSpan*>(heap::page_map::span_of(object)), object,
      sites::hit_probability(request.slot_bytes, request.interval_bytes));
}

void forget(uintptr_t object) {
  const os::Guard guard(sites::lock);
  sites::table::remove_sample(object);
}

void forget_pooled(heap::WatchedSpan* span, uintptr_t object) {
  if (span->timed_object.get() != object - span->start + 1) return;
  forget(object);
  span->timed_object.set(0);
}

void review_sites(Millis now, bool routing) {
  lifetimes::review(now, placement::is_scouting());
  const os::Guard guard(sites::lock);
  for (sites::Site* site = sites::table::first(); site != nullptr; site = site->next) {
    policy::review_age(site->growth, excess(now, site->first_seen));
    policy::review_pace(site->growth, site->allocated_objects(), site->live_objects());
    policy::review(site->growth, site->live_bytes(), now);
    apply_route(site, routing);
  }
  sites::table::measure_touched_shares();
  staleness::estimate();
  sites::table::forget_idle_sites();
}

void reroute_sites(bool routing) {
  const os::Guard guard(sites::lock);
  for (sites::Site* site = sites::table::first(); site != nullptr; site = site->next) {
    apply_route(site, routing);
  }
}

}  // namespace oakum::runtime::sampling
