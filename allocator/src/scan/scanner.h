// scan/ marks a copy of the process, to tell which objects nothing points to.
#pragma once

#include "service/feature.h"

namespace oakum::scan {

extern const Feature feature;

}  // namespace oakum::scan
