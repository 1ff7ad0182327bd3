#pragma once

#include "base/text.h"

namespace oakum::exact {

inline View file_name(View path) {
  size_t start = path.size();
  while (start > 0 && path[start - 1] != '/') --start;
  return path.after(start);
}

// This library, or the allocator, which stands aside when preloaded and passes every call on to us.
inline bool is_own_file(View path) { return file_name(path).starts_with("liboakum"); }

}  // namespace oakum::exact
