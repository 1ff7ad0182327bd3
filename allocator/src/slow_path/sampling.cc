#include "slow_path/sampling.h"

#include "placement/huge_pages.h"
#include "placement/placement.h"
#include "service/service.h"
#include "sites/line_walk.h"
#include "spill/routing.h"
#include "usage/sampled_objects.h"

namespace oakum::sampling {

sites::routes::Route record(const sites::Request& request, uintptr_t object, bool may_route,
                            void** sampled_object) {
  const os::Guard guard(sites::lock);
  return record_locked(request, object, may_route, sampled_object);
}

sites::routes::Route record_locked(const sites::Request& request, uintptr_t object, bool may_route,
                                   void** sampled_object) {
  const double probability = sites::hit_probability(request.slot_bytes, request.interval_bytes);
  static sites::Stack stack;  // under the lock; a coroutine's stack may be small
  const bool had_asked = sites::unwinder::wants_modules.get();
  sites::Site* site = sites::capture_stack(request.caller, stack)
                          ? sites::table::find_or_add(stack, request.size_class)
                          : nullptr;
  if (site == nullptr) {
    ++sites::table::counts.dropped_samples;
    if (!had_asked && sites::unwinder::wants_modules.get()) service::keeper_event.notify();
    return {};
  }
  site->requested_bytes += request.bytes;
  site->slot_bytes += request.slot_bytes;
  routing::note_sample(site, request,
                       static_cast<uint64_t>(static_cast<double>(request.slot_bytes) / probability),
                       huge_pages::used_bytes());
  if (request.interval_bytes < sampled_objects::sample_interval_bytes.get()) {
    placement::notice_growth(site, service::fast_heap_bytes());
  }
  const bool routed = site->routed && service::switches.get()->routing.get();
  // A large object has tried its placed pool already.
  const bool placed = site->placed && request.size_class != heap::kLargeClass;
  if (may_route && (routed || placed)) {
    return {routed ? site->pool : nullptr, placed ? site->placed_pool : nullptr, site->common};
  }
  ++sites::table::counts.samples;
  if (sampled_object != nullptr) {
    *sampled_object = sampled_objects::try_take(*site, request, probability);
    if (*sampled_object != nullptr) object = address_of(*sampled_object);
  }
  sites::table::add_sample(site, object, request.slot_bytes, probability);
  return {};
}

}  // namespace oakum::sampling
