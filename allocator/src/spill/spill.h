// spill/ gives growing sites memory in a file, ages it, and moves what is cold out of RAM.
#pragma once

#include "service/feature.h"

namespace oakum::spill {

extern const Feature feature;

bool may_evict(const Context& context);
// Neither the program nor the settings rule the spill file out, and there is one.
bool is_possible();

}  // namespace oakum::spill
