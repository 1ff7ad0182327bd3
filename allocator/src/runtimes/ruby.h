// CRuby: its frames, read from its structures.
#pragma once

#include <stdint.h>

namespace oakum::runtimes {

bool attach_ruby();

// For each call of mmap, by its return address and stack pointer.
void note_mapping_for_ruby(uintptr_t caller, uintptr_t caller_stack);

}  // namespace oakum::runtimes
