// Tells a leak from garbage that awaits a collection. Until one comes, every line that allocates
// grows as steadily as a leak.
#pragma once

#include "service/feature.h"

namespace oakum::runtimes::garbage {

// For a runtime whose collector frees what came from malloc, just before each sample. This
// and the last need sites::lock.
void note_collections(uint64_t count);

void start();
// About once a second. Takes the lock.
void count_survivors();
bool may_be_all_of(const sites::Site& site);

}  // namespace oakum::runtimes::garbage
