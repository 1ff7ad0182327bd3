#include "runtime/dangling.h"

#include "heap/metadata.h"
#include "sites/site_table.h"

namespace oakum::runtime::dangling {
namespace {

// It counts among its site's `quarantined_samples`, so that the site is not forgotten.
struct Origin {
  Origin* next;
  heap::Ward* ward;
  size_t slot;
  sites::Site* site;
  uint64_t weight_bytes;
};

Origin* origins;  // under sites::lock
bool any_site_dangles;

}  // namespace

void take_over_sample(heap::Ward* ward, uintptr_t object) {
  const os::Guard guard(sites::lock);
  const sites::table::Removed sample = sites::table::remove_sample(object);
  auto* origin = sample.site != nullptr ? heap::metadata::create<Origin>() : nullptr;
  if (origin == nullptr) return;
  *origin = {origins, ward, heap::ward::slot_of(ward->span, object), sample.site,
             sample.weight_bytes};
  origins = origin;
  ++sample.site->quarantined_samples;
}

void attribute(heap::Ward* batch) {
  const os::Guard guard(sites::lock);
  for (auto* site = sites::table::first(); any_site_dangles && site != nullptr; site = site->next) {
    site->dangling_bytes = 0;
  }
  any_site_dangles = false;
  const auto add = [](sites::Site* site, uint64_t bytes) {
    site->dangling_bytes += bytes;
    any_site_dangles |= bytes != 0;
  };

  for (heap::Ward* ward = batch; ward != nullptr; ward = ward->next_in_batch) {
    if (ward->span->kind != heap::SpanKind::kWatched) continue;
    const auto* span = static_cast<const heap::WatchedSpan*>(ward->span);
    add(static_cast<sites::Site*>(span->pool->site), ward->count(ward->held()) * span->slot_bytes);
  }

  // An object is released only after its origin has gone, so each of these still has its ward.
  for (Origin** link = &origins; *link != nullptr;) {
    Origin* origin = *link;
    if (test_bit(origin->ward->sealed(), origin->slot)) {
      *link = origin->next;
      --origin->site->quarantined_samples;
      heap::metadata::destroy(origin);
      continue;
    }
    if (test_bit(origin->ward->held(), origin->slot)) {
      // Sampling itself leaves its latest object's address on the stack, so one stands for no more.
      const bool is_first = origin->site->dangling_bytes == 0;
      add(origin->site, is_first ? origin->ward->span->slot_bytes : origin->weight_bytes);
    }
    link = &origin->next;
  }
}

}  // namespace oakum::runtime::dangling
