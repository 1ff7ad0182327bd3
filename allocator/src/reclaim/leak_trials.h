// Routes the sites that scans show, or suggest, to be losing objects, so that reclaim can reach
// them. For the keeper, which holds sites::lock.
#pragma once

#include "reclaim/reclaim_policy.h"

namespace oakum::leak_trials {

extern sites::Extension<policy::Losses> losses;

// About once a second. True if a trial is over but for a verdict.
bool review(Millis now, bool is_allowed);

// After each scan, with the bytes that each class's lost objects in the fast heap kept from
// reclaim.
void take_proof(const uint64_t (&held_bytes)[heap::kClassCount], Millis now);

}  // namespace oakum::leak_trials
