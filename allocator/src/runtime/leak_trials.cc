#include "runtime/leak_trials.h"

#include "policy/reclaim.h"
#include "runtime/proof.h"
#include "sites/site_table.h"

namespace oakum::runtime::leak_trials {
namespace {

constexpr size_t kMostTrialsPerScan = 16;  // for each size class

OAKUM_TABLE policy::ClassLosses class_losses[heap::kClassCount] = {};

bool hides_pointers(const sites::Site* site) {
  return site->pool != nullptr && site->pool->hides_pointers.get();
}

// One for each size class that can afford it. False if there was none.
bool begin_trials(Millis now) {
  sites::Site* chosen[heap::kClassCount] = {};
  double merits[heap::kClassCount] = {};
  for (sites::Site* site = sites::table::first(); site != nullptr; site = site->next) {
    const double merit = policy::trial_merit(site->losses, class_losses[site->size_class]);
    if (merit <= merits[site->size_class] || hides_pointers(site)) continue;
    merits[site->size_class] = merit;
    chosen[site->size_class] = site;
  }
  bool any = false;
  for (sites::Site* site : chosen) {
    if (site == nullptr) continue;
    policy::begin_trial(site->losses, class_losses[site->size_class], now);
    any = true;
  }
  return any;
}

}  // namespace

bool review(Millis now, bool is_allowed) {
  bool awaits_verdict = false;
  for (sites::Site* site = sites::table::first(); site != nullptr; site = site->next) {
    sites::Losses& losses = site->losses;
    if (!is_allowed || hides_pointers(site)) losses.standing = sites::Losses::Standing::kClear;
    if (site->pool != nullptr) {
      const size_t object_bytes = site->size_class == heap::kLargeClass
                                      ? heap::kMaxSmallBytes
                                      : heap::slot_bytes_of(site->size_class);
      policy::note_site_size(losses, site->live_bytes(), object_bytes, now);
    }
    policy::review_trial(losses, now);
    awaits_verdict |= losses.standing == sites::Losses::Standing::kOnTrial &&
                      policy::has_outlasted_trial(losses, site->allocated_objects());
  }
  return awaits_verdict;
}

void take_proof(const uint64_t (&held_bytes)[heap::kClassCount], Millis now) {
  for (sites::Site* site = sites::table::first(); site != nullptr; site = site->next) {
    policy::note_site_verdict(site->losses,
                              {.allocations = site->allocated_objects(),
                               .unreachable_pool_bytes = site->proof.pool_unreachable_bytes,
                               .unreachable_sampled_bytes = site->proof.sampled_unreachable_bytes},
                              now);
  }
  for (heap::SizeClass size_class = 0; size_class < heap::kClassCount; ++size_class) {
    policy::note_class_losses(
        class_losses[size_class],
        proof::last.fast_unreachable_bytes[size_class] + held_bytes[size_class]);
  }
  for (size_t round = 0; round < kMostTrialsPerScan && begin_trials(now);) ++round;
}

}  // namespace oakum::runtime::leak_trials
