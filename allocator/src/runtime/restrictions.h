// Keeps objects out of the spill file, for good, where the program could tell that they are there.
#pragma once

#include "abi/segment.h"
#include "sites/modules.h"

namespace oakum::runtime::restrictions {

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
void vet(const sites::ModuleTable& modules, const os::File& scratch);

}  // namespace oakum::runtime::restrictions
