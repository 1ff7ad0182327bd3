// Watches the calls that code with hooks makes to code without. A buffer that the program fills and
// hands to zlib is not write-only, though no hook sees it being read.
#pragma once

#include "base/basics.h"

namespace oakum::exact::imports {

// Finds the modules that have hooks, and diverts their imports. False if nothing new was loaded.
bool watch_new_modules();

bool has_hooks(uintptr_t pc);

}  // namespace oakum::exact::imports
