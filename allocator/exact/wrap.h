// Wrappers around libc's functions. Export only what glibc 2.34 has: a configure script that finds
// a function here takes it for libc's.
#pragma once

#include <dlfcn.h>

#include "entry/exports.h"

namespace oakum::exact {

// The definition that a wrapper hides. entry::Next would miss the string functions, which the
// loader chooses for the processor.
struct Original {
  const char* name;
  Published<void*> function;  // every writer stores the same value

  void* get() {
    if (OAKUM_UNLIKELY(function.get() == nullptr)) function.set(dlsym(RTLD_NEXT, name));
    return function.get();
  }
};

}  // namespace oakum::exact

// All are looked up at the start, since dlsym is unsafe in a signal handler and clears dlerror.
#define OAKUM_NEEDS_ORIGINAL(name)                                                       \
  __attribute__((section("oakum_originals"), used)) constinit Original original_##name { \
#name, {}                                                                            \
  }

#define OAKUM_WRAP(Result, name, ...) \
  OAKUM_NEEDS_ORIGINAL(name);         \
  OAKUM_INTERPOSE(Result, name, __VA_ARGS__)

#define OAKUM_ORIGINAL(name) reinterpret_cast<decltype(&interposed_##name)>(original_##name.get())

#define OAKUM_UNPARENTHESISED(...) __VA_ARGS__

// A wrapper that calls the original, and then runs `notes`, which may use its `result`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define OAKUM_NOTE_AFTER(Result, name, parameters, arguments, notes) \
  OAKUM_WRAP(Result, name, OAKUM_UNPARENTHESISED parameters) {       \
    Result result = OAKUM_ORIGINAL(name) arguments;                  \
    notes;                                                           \
    return result;                                                   \
  }

// One that runs `notes` first, for when the call changes what they look at, or hands the memory on.
#define OAKUM_NOTE_BEFORE(Result, name, parameters, arguments, notes) \
  OAKUM_WRAP(Result, name, OAKUM_UNPARENTHESISED parameters) {        \
    notes;                                                            \
    return OAKUM_ORIGINAL(name) arguments;                            \
  }
// NOLINTEND(bugprone-macro-parentheses)
