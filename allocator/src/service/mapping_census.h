#pragma once

#include "os/file.h"
#include "os/mapped_path.h"
#include "service/service.h"

namespace oakum {

// Returns the number of mappings, and notes any driver or ring for asynchronous I/O, which shows
// among them even if the program set it up without libc.
inline size_t take_mapping_census(const os::File& maps = os::ScopedFile("/proc/thread-self/maps",
                                                                        O_RDONLY)) {
  size_t count = 0;
  maps.for_each_line([&](View line) {
    ++count;
    for (int field = 0; field < 5; ++field) line.take_until(' ');
    if (os::is_of_a_driver(line.trimmed())) service::memory_may_stay_pinned.set(true);
    if (line.ends_with("[io_uring]") || line.ends_with("/[aio] (deleted)")) {
      service::note_asynchronous_io();
    }
  });
  return count;
}

}  // namespace oakum
