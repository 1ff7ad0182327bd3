// runtimes/ gives sites the lines of a language that runs on top of native code.
//
// A runtime has one function, in the list in runtimes.cc, which looks for it when the library
// loads. If it is there, the function calls announce(). It may then do either or both of these:
//   - store a sites::Walker in sites::line_walker, which names the callers of malloc;
//   - keep a HeapWatch on a heap that bypasses malloc.
#pragma once

#include "os/symbols.h"
#include "service/feature.h"
#include "sites/line_walk.h"

namespace oakum::runtimes {

using sites::LineWalk;
using sites::Name;
using sites::SourceLine;

extern const Feature feature;

// On the thread that loads the library, before the program's main().
void attach();

// Null if no module has it. Takes the loader's lock.
template <typename Signature>
Signature* function_named(const char* name, os::Image* its_module = nullptr) {
  return reinterpret_cast<Signature*>(os::find_definition(name, its_module).start);  // NOLINT
}

// May be called again as the state changes, by one thread at a time.
void announce(abi::Runtime runtime, uint32_t major, uint32_t minor, abi::RuntimeState state);
void announce_heap(uint64_t bytes);

// False if no module has the function.
template <typename Signature>
bool look_up(Signature*& function, const char* name) {
  function = function_named<Signature>(name);
  return function != nullptr;
}

}  // namespace oakum::runtimes
