#pragma once

#include "sites/stack_walk.h"

namespace oakum::sites {

// The step out of the call that returns to `pc`, from a module's .eh_frame_hdr. Anything missing,
// unreadable or unusual ends the stack there. Takes no lock and allocates nothing.
Step find_step(uintptr_t eh_frame_header, uintptr_t pc);

}  // namespace oakum::sites
