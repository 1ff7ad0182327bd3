// What was in quarantine when a mark began, which is all that this mark may release. It belongs to
// the keeper.
#pragma once

#include "heap/quarantine_bitmap.h"

namespace oakum::heap {

struct BatchTotals {
  uint64_t bytes;
  uint64_t given_back_bytes;  // the part of them that has no pages

  void add(const QuarantineBitmap& bitmap, size_t objects) {
    bytes += objects * bitmap.span->slot_bytes;
    if (objects != 0 && bitmap.gave_back_pages) given_back_bytes += bitmap.span->slot_bytes;
  }
};

class QuarantineBatch {
 public:
  // Takes in everything that is in quarantine now, with no pointer to it found yet.
  BatchTotals seal();
  QuarantineBitmap* first() const { return first_; }

  // What the mark found a pointer to.
  BatchTotals held() const;
  // Makes reusable whatever is still sealed, and ends the batch.
  void release();

  // All that is in quarantine now.
  static BatchTotals census();

 private:
  QuarantineBitmap* first_ = nullptr;
};

}  // namespace oakum::heap
