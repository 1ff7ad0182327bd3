// Cuts the pointers between freed objects that have stayed in quarantine for two marks. Otherwise
// one stale pointer to a queue's node would hold every node that was freed after it, for ever.
#pragma once

#include "heap/quarantine_bitmap.h"
#include "scan/array.h"

namespace oakum::scan {

class LinkCutter {
 public:
  // After a mark, and before its batch is released. The program may run: no object is released
  // for this until a later mark has found no pointer to it. False if there was nothing to cut.
  bool cut(heap::QuarantineBitmap* batch);

 private:
  bool is_held(uintptr_t address) const;
  bool cut_words(uintptr_t start, size_t bytes) const;
  bool cut_in(heap::QuarantineBitmap* bitmap) const;

  Array<heap::QuarantineBitmap*> bitmaps_;  // those with a held object, by address
  uintptr_t lowest_ = 0;
  uintptr_t highest_ = 0;
};

}  // namespace oakum::scan
