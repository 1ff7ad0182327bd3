// Estimates the stale bytes of the fast heap, which is not aged. A site's samples tell how much of
// it is old enough, and its old specimens tell what share of that lies untouched.
#pragma once

#include "sites/site.h"

namespace oakum::runtime::staleness {

// For the keeper, with sites::lock.
void estimate();

}  // namespace oakum::runtime::staleness
