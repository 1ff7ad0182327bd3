#include "quarantine/dangling.h"

#include "heap/metadata.h"
#include "sites/site_table.h"

namespace oakum::dangling {
namespace {

// It counts among its site's `references`, so that the site is not forgotten.
struct Origin {
  Origin* next;
  heap::QuarantineBitmap* bitmap;
  size_t slot;
  sites::Site* site;
  uint64_t weight_bytes;
};

Origin* origins;  // under sites::lock
bool any_site_dangles;

}  // namespace

sites::Extension<uint64_t> held_bytes;

void take_over_sample(heap::QuarantineBitmap* bitmap, uintptr_t object) {
  const os::Guard guard(sites::lock);
  const sites::table::Removed sample = sites::table::remove_sample(object);
  auto* origin = sample.site != nullptr ? heap::metadata::create<Origin>() : nullptr;
  if (origin == nullptr) return;
  *origin = {origins, bitmap, heap::slot_of(bitmap->span, object), sample.site,
             sample.weight_bytes};
  origins = origin;
  ++sample.site->references;
}

void attribute(heap::QuarantineBitmap* batch) {
  const os::Guard guard(sites::lock);
  if (any_site_dangles) {
    for (sites::Site* site : sites::table::all()) held_bytes.of(site) = 0;
  }
  any_site_dangles = false;
  const auto add = [](sites::Site* site, uint64_t bytes) {
    held_bytes.of(site) += bytes;
    any_site_dangles |= bytes != 0;
  };

  for (heap::QuarantineBitmap* bitmap = batch; bitmap != nullptr; bitmap = bitmap->next_in_batch) {
    if (bitmap->span->kind != heap::SpanKind::kWatched) continue;
    const auto* span = static_cast<const heap::WatchedSpan*>(bitmap->span);
    add(static_cast<sites::Site*>(span->pool->site),
        bitmap->count(bitmap->held()) * span->slot_bytes);
  }

  // An object is released only after its origin has gone, so each of these still has its bitmap.
  for (Origin** link = &origins; *link != nullptr;) {
    Origin* origin = *link;
    if (test_bit(origin->bitmap->sealed(), origin->slot)) {
      *link = origin->next;
      --origin->site->references;
      heap::metadata::destroy(origin);
      continue;
    }
    if (test_bit(origin->bitmap->held(), origin->slot)) {
      // Sampling itself leaves its latest object's address on the stack, so one stands for no more.
      const bool is_first = held_bytes.of(origin->site) == 0;
      add(origin->site, is_first ? origin->bitmap->span->slot_bytes : origin->weight_bytes);
    }
    link = &origin->next;
  }
}

}  // namespace oakum::dangling
