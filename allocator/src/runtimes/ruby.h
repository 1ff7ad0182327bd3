// CRuby: its frames, read from its structures.
#pragma once

#include <stdint.h>

namespace oakum::runtimes {

bool attach_ruby();

// For each call of mmap, by its return address and stack pointer.
void note_mapping_for_ruby(uintptr_t caller, uintptr_t caller_stack);

// Lasts for each call of mprotect. To compact its heap, Ruby makes pages of objects unreadable,
// while a thread that has given up the global lock may be reading its frames' code.
class RubyProtection {
 public:
  RubyProtection(uintptr_t caller, int protection);
  ~RubyProtection();
  RubyProtection(const RubyProtection&) = delete;
  RubyProtection& operator=(const RubyProtection&) = delete;

 private:
  bool is_counted_;
};

}  // namespace oakum::runtimes
