#include "slow_path/sampling.h"

#include "placement/huge_pages.h"
#include "placement/placement.h"
#include "service/service.h"
#include "service/thread_state.h"
#include "sites/line_walk.h"
#include "spill/routing.h"
#include "spill/routing_policy.h"
#include "usage/sampled_objects.h"

namespace oakum::sampling {
namespace {

// Needs sites::lock. `stack` is null if it could not be captured.
Outcome attribute(const sites::Stack* stack, const sites::Request& request, uintptr_t object,
                  bool may_replace) {
  const double probability = sites::hit_probability(request.slot_bytes, request.interval_bytes);
  sites::Site* site =
      stack != nullptr ? sites::table::find_or_add(*stack, request.size_class) : nullptr;
  if (site == nullptr) {
    ++sites::table::counts.dropped_samples;
    return {};
  }
  site->requested_bytes += request.bytes;
  site->slot_bytes += request.slot_bytes;
  // A thinned sample would set a peak that a later leak had to pass.
  const uint64_t added_bytes =
      min<uint64_t>(static_cast<uint64_t>(static_cast<double>(request.slot_bytes) / probability),
                    request.slot_bytes + sites::kSparseIntervalBytes);
  routing::note_sample(site, request, added_bytes, huge_pages::used_bytes());
  if (request.interval_bytes < sampled_objects::sample_interval_bytes.get()) {
    placement::notice_growth(site, service::fast_heap_bytes());
  }
  const bool routed = site->routed && service::switches.get()->routing.get();
  // A large object has tried its placed pool already.
  const bool placed = site->placed && request.size_class != heap::kLargeClass;
  if (may_replace && (routed || placed)) {
    return {{routed ? site->pool : nullptr, placed ? site->placed_pool : nullptr, site->common},
            nullptr,
            false,
            false};
  }
  ++sites::table::counts.samples;
  void* sampled_object =
      may_replace ? sampled_objects::try_take(*site, request, probability) : nullptr;
  if (sampled_object != nullptr) object = address_of(sampled_object);
  sites::table::add_sample(site, object, request.slot_bytes, probability);
  const sites::Sampled& sampled = site->sampled;
  return {{},
          sampled_object,
          policy::keeps_its_objects(site->growth, sampled),
          sampled.byte_ms < sampled.allocated_bytes * sites::Thinning::kLongestFleetingLife};
}

// Into the thread's record, since a coroutine's stack may be small.
template <typename Capture>
const sites::Stack* capture_by(Capture capture) {
  const bool had_asked = sites::unwinder::wants_modules.get();
  if (capture(this_thread->stack)) return &this_thread->stack;
  if (!had_asked && sites::unwinder::wants_modules.get()) service::keeper_event.notify();
  return nullptr;
}

}  // namespace

// Only the names of source lines need the lock, so threads unwind native frames side by side.
Outcome record(const sites::Request& request, uintptr_t object, bool may_replace) {
  if (sites::line_walker.load(kRelaxed) != nullptr) {
    const os::Guard guard(sites::lock);
    return record_locked(request, object, may_replace);
  }
  const sites::Stack* stack = capture_by([&](sites::Stack& into) {
    return sites::unwinder::unwind(request.caller, into, {}, &sites::lock);
  });
  const os::Guard guard(sites::lock);
  return attribute(stack, request, object, may_replace);
}

Outcome record_locked(const sites::Request& request, uintptr_t object, bool may_replace) {
  const sites::Stack* stack =
      capture_by([&](sites::Stack& into) { return sites::capture_stack(request.caller, into); });
  return attribute(stack, request, object, may_replace);
}

}  // namespace oakum::sampling
