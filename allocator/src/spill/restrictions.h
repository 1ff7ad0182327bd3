// Keeps objects out of the spill file, for good, where the program could tell that they are there.
#pragma once

#include "service/feature.h"

namespace oakum::restrictions {

// These are for the program's threads. Each returns once every watched object is private.
void make_all_private();
void before_direct_io();
void forbid_spilling(abi::SpillState cause);

// kReady if there is none.
abi::SpillState cause();

// The keeper looks at each module from now on, and has yet to load them.
void begin_vetting();
bool is_vetting();
// For the keeper: restricts what the modules' code, or an inherited file, calls for.
void vet(const sites::ModuleTable& modules, Context& context);

}  // namespace oakum::restrictions
