// Carries out policy/placement.h: gives sites their placed pools, and turns scouting on and off.
#pragma once

#include "sites/site.h"

namespace oakum::runtime::placement {

// See sites/scout.h. Threads notice a change at their next slow path.
extern Published<uint8_t> scouting_spell[heap::kClassCount];
bool is_scouting();

// At a sample that was taken while its class took new memory. The caller holds sites::lock.
void notice_growth(sites::Site* site, uint64_t heap_bytes);

// For the keeper, about once a second. Objects that were placed stay where they are.
// A class that floods looks just like a table being loaded, so it is scouted only `ahead_of_harm`.
void review(Millis now, bool allowed, bool ahead_of_harm);

}  // namespace oakum::runtime::placement
