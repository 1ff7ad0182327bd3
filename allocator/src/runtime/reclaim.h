// OAKUM_MODE=reclaim: frees watched objects that two scans found unreachable. See docs/reclaim.md.
// All of this is for the keeper.
#pragma once

#include "abi/segment.h"
#include "os/memory_gauges.h"

namespace oakum::runtime::reclaim {

// When a keeper starts. In any other mode, it and the rest do nothing.
void prepare(const os::MemoryGauges& gauges);

// About once a second, before the sites are routed. The kill switch ends `is_allowed`.
void review(Millis now, bool is_allowed);

void describe(abi::Totals& totals);

}  // namespace oakum::runtime::reclaim
