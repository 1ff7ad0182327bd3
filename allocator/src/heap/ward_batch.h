// What was in quarantine when a mark began, which is all that this mark may release. It belongs to
// the keeper.
#pragma once

#include "heap/ward.h"

namespace oakum::heap {

struct WardTotals {
  uint64_t bytes;
  uint64_t given_back_bytes;  // the part of them that has no pages

  void add(const Ward& ward, size_t objects) {
    bytes += objects * ward.span->slot_bytes;
    if (objects != 0 && ward.gave_back_pages) given_back_bytes += ward.span->slot_bytes;
  }
};

class WardBatch {
 public:
  // Takes in everything that is in quarantine now, with no pointer to it found yet.
  WardTotals seal();
  Ward* first() const { return first_; }

  // What the mark found a pointer to.
  WardTotals held() const;
  // Makes reusable whatever is still sealed, and ends the batch.
  void release();

  // All that is in quarantine now.
  static WardTotals census();

 private:
  Ward* first_ = nullptr;
};

}  // namespace oakum::heap
