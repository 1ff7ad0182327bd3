// Cuts the pointers between freed objects that have stayed in quarantine for two marks. Otherwise
// one stale pointer to a queue's node would hold every node that was freed after it, for ever.
#pragma once

#include "heap/quarantine_bitmap.h"

namespace oakum::links {

// After a mark, and before its batch is released. The program may run: no object is released for
// this until a later mark has found no pointer to it. False if there was nothing to cut.
bool cut(heap::QuarantineBitmap* batch);

}  // namespace oakum::links
