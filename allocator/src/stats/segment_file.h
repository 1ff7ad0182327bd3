#pragma once

#include "abi/segment.h"
#include "os/file.h"

namespace oakum {

// The file behind the stats segment. It is written and never mapped, so neither a full volume nor
// someone who truncates it can send the program a SIGBUS.
class SegmentFile {
 public:
  // In the stats directory if that works, and otherwise as a memfd.
  void create();
  void write(View snapshot, uint64_t sequence) const;
  bool write_survey(const void* part, size_t bytes, size_t offset) const;
  void write_usage(View snapshot) const;
  // The newer of those in the segment and beside it; all zero if there is none.
  abi::ScanRequest read_scan_request() const;

 private:
  Path request_path_;  // empty for a memfd
  os::File file_;
};

}  // namespace oakum
