#include "reclaim/leak_trials.h"

#include "scan/proof.h"
#include "sites/site_table.h"

namespace oakum::leak_trials {
namespace {

constexpr size_t kMostTrialsPerScan = 16;  // for each size class

OAKUM_TABLE policy::ClassLosses class_losses[heap::kClassCount] = {};

bool hides_pointers(const sites::Site* site) {
  return site->pool != nullptr && site->pool->hides_pointers.get();
}

void tell_routing(sites::Site* site) {
  site->is_pinned = losses.of(site).is_pinned();
  if (site->pool == nullptr) return;
  site->pool->stays_shared.set(losses.of(site).standing == policy::Losses::Standing::kLeaking);
}

// One for each size class that can afford it. False if there was none.
bool begin_trials(Millis now) {
  sites::Site* chosen[heap::kClassCount] = {};
  double merits[heap::kClassCount] = {};
  for (sites::Site* site : sites::table::all()) {
    const double merit = policy::trial_merit(losses.of(site), class_losses[site->size_class]);
    if (merit <= merits[site->size_class] || hides_pointers(site)) continue;
    merits[site->size_class] = merit;
    chosen[site->size_class] = site;
  }
  bool any = false;
  for (sites::Site* site : chosen) {
    if (site == nullptr) continue;
    policy::begin_trial(losses.of(site), class_losses[site->size_class], now);
    any = true;
  }
  return any;
}

}  // namespace

sites::Extension<policy::Losses> losses;

bool review(Millis now, bool is_allowed) {
  bool awaits_verdict = false;
  for (sites::Site* site : sites::table::all()) {
    policy::Losses& own = losses.of(site);
    if (!is_allowed || hides_pointers(site)) own.standing = policy::Losses::Standing::kClear;
    if (site->pool != nullptr) {
      const size_t object_bytes = site->size_class == heap::kLargeClass
                                      ? heap::kMaxSmallBytes
                                      : heap::slot_bytes_of(site->size_class);
      policy::note_site_size(own, site->live_bytes(), object_bytes, now);
    }
    policy::review_trial(own, now);
    tell_routing(site);
    awaits_verdict |= own.standing == policy::Losses::Standing::kOnTrial &&
                      policy::has_outlasted_trial(own, site->allocated_objects());
  }
  return awaits_verdict;
}

void take_proof(const uint64_t (&held_bytes)[heap::kClassCount], Millis now) {
  for (sites::Site* site : sites::table::all()) {
    policy::note_site_verdict(
        losses.of(site),
        {.allocations = site->allocated_objects(),
         .unreachable_pool_bytes = proof::of_sites.of(site).pool_unreachable_bytes,
         .unreachable_sampled_bytes = proof::of_sites.of(site).sampled_unreachable_bytes},
        now);
  }
  for (heap::SizeClass size_class = 0; size_class < heap::kClassCount; ++size_class) {
    policy::note_class_losses(
        class_losses[size_class],
        proof::last.fast_unreachable_bytes[size_class] + held_bytes[size_class]);
  }
  for (size_t round = 0; round < kMostTrialsPerScan && begin_trials(now);) ++round;
  for (sites::Site* site : sites::table::all()) tell_routing(site);
}

}  // namespace oakum::leak_trials
