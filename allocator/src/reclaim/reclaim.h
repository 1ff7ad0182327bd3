// reclaim/ frees watched objects that two scans found unreachable. It does nothing in other modes.
#pragma once

#include "service/feature.h"

namespace oakum::reclaim {

extern const Feature feature;

}  // namespace oakum::reclaim
