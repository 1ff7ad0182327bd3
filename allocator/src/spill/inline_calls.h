// A shared file mapping passes for anonymous memory only while we see every call that could tell
// them apart. So before there is one, the program's code is searched for calls that bypass libc.
#pragma once

#include "sites/modules.h"

namespace oakum::inline_calls {

struct Findings {
  bool may_tell_mappings_apart;  // by a fork, a memory call or pinning
  bool may_use_direct_io;
};

// For the keeper. Reads the modules that it has not read before. `scratch` is a memory file.
Findings search(const sites::ModuleTable& modules, const os::File& scratch);

}  // namespace oakum::inline_calls
