// Has the program stand still for a sweep. It belongs to the keeper.
#pragma once

#include "heap/quarantine_bitmap.h"
#include "os/file.h"

namespace oakum {

class Sweeper {
 public:
  struct Result {
    const char* failure;  // null if the batch's bitmaps now tell what is pointed at
    bool needs_snapshot;  // whose marker can read what a sweep could not
  };

  // Its files may be out of reach later, after setuid.
  void open();
  // With `is_parked`, the program's only thread is standing still already.
  Result run(heap::QuarantineBitmap* batch, bool is_parked, uint64_t most_bytes);
  uint64_t cpu_ns() const { return cpu_ns_; }

 private:
  Result sweep(bool is_parked);

  os::File page_map_;
  os::File memory_;
  Millis forbidden_until_ = 0;
  const char* refusal_ = nullptr;
  uint64_t cpu_ns_ = 0;
};

}  // namespace oakum
