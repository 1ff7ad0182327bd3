// Every file of code that the process has had mapped, and the way up the stack through it.
#pragma once

#include "abi/segment.h"
#include "base/text.h"
#include "os/lock.h"
#include "sites/stack_walk.h"

namespace oakum::exact {

constexpr uint32_t kSiteFrames = 16;

struct Stack {
  uint32_t size;
  uint64_t hash;
  uint64_t frames[kSiteFrames];
};

namespace code_map {

// Guards additions. No other lock is taken under it.
inline constinit os::Lock lock;

// Leaves out oakum's own frames. Locks only for a return address that it has not met before.
void capture(const sites::Frame& caller, Stack& stack);

// Adds the modules that have been loaded since the last look.
void refresh();

// Keeps other code from the addresses of modules that have been unloaded, so that a return address
// has one meaning for the whole run.
void retire_unloaded();

// What is returned never changes, so it can be read without the lock.
struct Modules {
  const abi::Module* records;
  uint32_t count;
  View paths;
};
Modules modules();

}  // namespace code_map
}  // namespace oakum::exact
