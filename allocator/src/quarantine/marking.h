// quarantine/ keeps freed memory from reuse until nothing points to it. This is the keeper's side:
// it has marks made, releases what they find no pointer to, and gives up at a bound.
#pragma once

#include "service/feature.h"

namespace oakum::quarantine {

extern const Feature feature;

}  // namespace oakum::quarantine
