// What the path in a line of /proc/self/maps says about a mapping.
#pragma once

#include "base/text.h"

namespace oakum::os {

inline bool is_memory_file(View path) {
  return path.starts_with("/memfd:") || path.starts_with("/dev/zero") ||
         path.starts_with("/dev/shm/") || path.starts_with("/dev/hugepages/");
}

// The encryptor's devices count as files. It makes their nodes with this prefix.
inline bool is_device(View path) {
  return path.starts_with("/dev/") && !is_memory_file(path) && !path.starts_with("/dev/oakum-");
}

// The driver of a GPU, of RDMA, of VFIO or of AF_XDP can pin any buffer, and the kernel need not
// say so.
inline bool is_of_a_driver(View path) {
  return is_device(path) || path.starts_with("socket:") || path.starts_with("anon_inode:[vfio");
}

}  // namespace oakum::os
