// Keeps each site's measured and predicted lifetime class up to date. It belongs to the keeper.
#pragma once

#include "abi/segment.h"
#include "base/basics.h"

namespace oakum::lifetimes {

// About once a second, with no lock held. `urgent` says that waiting for a class costs more than
// finding it out.
void review(Millis now, bool urgent);

// Fills in the counters of predictions.
void describe(abi::Totals& totals);
void reset_counters();

}  // namespace oakum::lifetimes
