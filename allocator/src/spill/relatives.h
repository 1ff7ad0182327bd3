#pragma once

#include "os/file.h"

namespace oakum::os {

// Tells whether any forked descendant may still map our spill file. Each inherits a writable
// mapping of a token, which outlasts closed descriptors and ends at exec or death; the kernel
// refuses to seal the token while one exists. For the keeper thread only.
class Relatives {
 public:
  void before_fork();
  void after_fork();
  bool any_alive();

 private:
  File token_;
  uintptr_t mapping_ = 0;
  bool lost_track_ = false;
};

}  // namespace oakum::os
