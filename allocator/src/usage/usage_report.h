// Writes the usage log out, in the format of abi/usage.h. For the keeper, which passes in its
// latest ordinary snapshot for the sections that the two share.
#pragma once

#include "stats/segment_file.h"

namespace oakum {

// Zeroed memory is a report that was never written.
class UsageReport {
 public:
  // Does nothing if it is too soon.
  void publish(Millis now, const SegmentFile& file, const uint8_t* ordinary);

  // For a process that is ending. Returns 0 or an errno; ENOTSUP if usage was not watched.
  static int save(const Path& path, const uint8_t* ordinary);

 private:
  Millis again_at_;
  uint64_t sequence_;
};

}  // namespace oakum
