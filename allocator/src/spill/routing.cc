#include "spill/routing.h"

#include "service/service.h"
#include "sites/routes.h"
#include "spill/arena.h"
#include "spill/routing_policy.h"

namespace oakum::routing {
namespace {

bool add_pool(sites::Site* site) {
  static size_t pools_left = 4096;
  site->pool = sites::table::add_pool<heap::Pool>(site, arena::backing, pools_left);
  return site->pool != nullptr;
}

void apply_route(sites::Site* site) {
  const policy::PoolFacts facts{
      .live_bytes = site->watched_bytes(),
      .resident_hole_bytes = site->pool != nullptr ? site->pool->tally.resident_hole_bytes() : 0,
      .memory_is_short = service::switches.get()->near_target.get()};
  const bool pinned = site->is_pinned;
  const bool routed = service::switches.get()->routing.get() &&
                      (pinned || policy::should_route(site->growth, facts));
  if (site->pool == nullptr && !(routed && add_pool(site))) return;
  if (site->growth.growing && !site->pool->growing.get()) site->pool->forget_peak();
  site->pool->growing.set(site->growth.growing || pinned);
  sites::routes::set_routed(site, routed);
}

void judge_churn(sites::Site* site) {
  // Near the target, a leak must not slip into the fast heap for the sake of speed.
  if (site->pool == nullptr || service::switches.get()->near_target.get()) return;
  policy::note_churn(site->growth, site->pool->tally.allocations_since_peak.get(),
                     site->live_bytes(), os::monotonic_ms());
  if (!site->growth.growing) apply_route(site);
}

}  // namespace

void note_sample(sites::Site* site, const sites::Request& request, uint64_t added_bytes,
                 uint64_t placed_bytes) {
  if (site->growth.growing) return judge_churn(site);
  const service::Switches& switches = *service::switches.get();
  const uint64_t pooled_bytes = arena::claimed_bytes_total.get() + placed_bytes;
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
  if (site->growth.growing) apply_route(site);
}

void allow(bool is_allowed) {
  if (is_allowed == service::switches.get()->routing.get()) return;
  service::switches.get()->routing.set(is_allowed);
  const os::Guard guard(sites::lock);
  for (sites::Site* site : sites::table::all()) apply_route(site);
}

void set_patience(const Pressure::Room& room) {
  service::switches.get()->patient_heap_bytes.set(
      policy::patient_heap_bytes(room.target_bytes, room.usage_bytes));
}

void review_sites(Millis now, bool has_never_been_short) {
  const os::Guard guard(sites::lock);
  for (sites::Site* site : sites::table::all()) {
    policy::review_age(site->growth, excess(now, site->first_seen));
    policy::review_pace(site->growth, site->allocated_objects(), site->live_objects());
    policy::review(site->growth, site->live_bytes(), now);
    apply_route(site);
  }
  sites::table::measure_touched_shares(has_never_been_short);
}

}  // namespace oakum::routing
