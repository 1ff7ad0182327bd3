#pragma once

#include "os/file.h"
#include "service/service.h"

namespace oakum {

// Returns the number of mappings, and notes any ring for asynchronous I/O, which shows among them
// even if the program set it up without libc.
inline size_t take_mapping_census(const os::File& maps = os::ScopedFile("/proc/thread-self/maps",
                                                                        O_RDONLY)) {
  size_t count = 0;
  maps.for_each_line([&](View line) {
    ++count;
    if (line.ends_with("[io_uring]") || line.ends_with("/[aio] (deleted)")) {
      service::memory_may_be_pinned.set(true);
    }
  });
  return count;
}

}  // namespace oakum
