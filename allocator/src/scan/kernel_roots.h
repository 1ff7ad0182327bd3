// Pointers that the program has left with the kernel: the data of each entry in its epoll sets.
#pragma once

#include "os/proc_thread.h"
#include "scan/array.h"

namespace oakum::scan {

// Both take a thread that has the program's descriptors.
class KernelRoots {
 public:
  // Looks at every descriptor, which is too slow for a pause.
  void find_sets(const os::Thread& thread);
  // Adds what the sets hold now. False if one could not be read.
  bool read(const os::Thread& thread, Array<uintptr_t>& words) const;

  void release() { sets_.release(); }

 private:
  Array<uint32_t> sets_;
  bool was_listed_ = false;
};

}  // namespace oakum::scan
