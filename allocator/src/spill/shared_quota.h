#pragma once

#include "os/file.h"

namespace oakum::os {

// Splits a limit between processes. Each locked byte of a common file stands for one grant, so the
// kernel takes a process's share back when it dies.
class SharedQuota {
 public:
  static constexpr size_t kGrantBytes = kMiB;

  // Without a path, or if the file cannot be opened, the process has the limit to itself.
  void open(const char* path, uint64_t limit_bytes);

  // Takes or returns grants to cover `bytes`. False if the limit does not allow that much.
  bool resize(uint64_t bytes);

 private:
  bool take_one();
  long control(int command, short type, size_t grant, struct flock& range) const;

  File file_;
  uint64_t limit_bytes_ = 0;
  uint64_t* held_ = nullptr;  // one bit for each grant
  size_t held_count_ = 0;
  size_t cursor_ = 0;
};

}  // namespace oakum::os
