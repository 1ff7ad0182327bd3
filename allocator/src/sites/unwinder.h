// Whole stacks, for samples. Callers hold sites::lock.
#pragma once

#include "sites/modules.h"
#include "sites/stack_walk.h"

namespace oakum::sites {

struct Stack {
  uint32_t size;
  uint32_t identity;  // how many innermost frames, with a size class, make a site
  uint64_t frames[abi::kMaxFrames];
};

namespace unwinder {

// False if the stack runs through code that the keeper has not indexed yet.
bool unwind(Frame frame, Stack& stack);
// Null unless unwind() has passed through `pc` since its module was loaded. Reads no table.
const Step* known_step(uintptr_t pc);

// Set when unwind() fails; the keeper then loads a new table.
extern Published<bool> wants_modules;

// Null until the keeper has installed one. The keeper may read it without the lock.
ModuleTable* modules();
// Returns the table that it replaces.
ModuleTable* install(ModuleTable* table);

}  // namespace unwinder

}  // namespace oakum::sites
