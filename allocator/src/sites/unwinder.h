// Whole stacks, for samples. Callers hold sites::lock, unless noted.
#pragma once

#include "os/lock.h"
#include "sites/modules.h"
#include "sites/stack_walk.h"

namespace oakum::sites {

struct Stack {
  uint32_t size;
  uint32_t identity;  // how many innermost frames, with a size class, make a site
  uint32_t lines;     // how many of those, at their outer end, are source lines
  bool is_managed;    // its objects are in a runtime's own heap
  uint64_t frames[abi::kMaxFrames];

  uint32_t native_identity() const { return identity - lines; }
};

struct CodeRange {
  bool holds(uintptr_t return_address) const {
    return return_address > start && return_address <= end;
  }

  uintptr_t start = 0;
  uintptr_t end = 0;
};

namespace unwinder {

// Leaves out the frames above an address, and those from the first in some code.
struct Bound {
  uintptr_t stack_address = UINTPTR_MAX;
  CodeRange code;
};

// False if the stack runs through code that the keeper has not indexed yet. A caller may pass
// the lock instead of holding it. It is then taken only for a frame that was not seen lately.
bool unwind(Frame frame, Stack& stack, const Bound& bound = {}, os::Lock* lock = nullptr);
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
