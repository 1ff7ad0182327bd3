// compaction/ gives back the free pages of sparse spans, and lays the rest over one another.
#pragma once

#include "service/feature.h"

namespace oakum::compaction {

extern const Feature feature;

}  // namespace oakum::compaction
