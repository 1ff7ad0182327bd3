// usage/ watches a few sampled objects, to learn how each site uses its memory.
#pragma once

#include "service/feature.h"

namespace oakum::usage {

extern const Feature feature;

// For the keeper: takes a last look, and writes a usage file. Returns 0 or an errno.
int save(const Path& path);

}  // namespace oakum::usage
