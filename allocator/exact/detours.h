// Stubs that look at a call's arguments and then jump on, whatever its signature.
#pragma once

#include "base/basics.h"

namespace oakum::exact {

// An address to call in place of `target`, or `target` itself if no stub is left. `rule` is from
// import_rules.h. Callers hold the loader's lock.
uintptr_t detour_to(uintptr_t target, const char* rule);

}  // namespace oakum::exact
