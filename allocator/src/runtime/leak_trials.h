// Routes the sites that scans show, or suggest, to be losing objects, so that reclaim can reach
// them. For the keeper, which holds sites::lock.
#pragma once

#include "base/basics.h"

namespace oakum::runtime::leak_trials {

// About once a second. True if a trial is over but for a verdict.
bool review(Millis now, bool is_allowed);

// After each scan.
void take_proof(Millis now);

}  // namespace oakum::runtime::leak_trials
