// Keeps each site's measured and predicted lifetime class up to date. It belongs to the keeper.
#pragma once

#include "abi/segment.h"
#include "base/basics.h"

namespace oakum::runtime::lifetimes {

// About once a second, with no lock held.
void review(Millis now);

// Fills in the counters of predictions.
void describe(abi::Totals& totals);
void reset_counters();

}  // namespace oakum::runtime::lifetimes
