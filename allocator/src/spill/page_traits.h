// What the program has asked of single pages that map the spill file. A mapping of a file cannot be
// discarded or wiped like anonymous memory, so it is replaced, and its traits are carried over.
#pragma once

#include "base/basics.h"

namespace oakum {

// Zeroed memory is a page as it was handed out.
struct PageTraits {
  uint16_t lacks_protection : 3;  // how it differs from readable and writable
  uint16_t protection_key : 4;
  uint16_t is_not_dumped : 1;
  uint16_t is_not_forked : 1;
  uint16_t is_wiped_on_fork : 1;
  uint16_t is_replaced : 1;  // the file is no longer under it, so the kernel does all the rest

  bool operator==(const PageTraits&) const = default;
};

// For the program's threads, once it has made the range private and left alone.
namespace page_traits {

// Whether the range is watched, or adopted in part. Otherwise the kernel does all the rest.
bool are_kept_for(uintptr_t start, size_t bytes);
// For any thread, before the spill file is mapped there.
void forget(uintptr_t start, size_t bytes);

// These follow a call that has succeeded. A `key` of -1 leaves that as it is.
void note_protection(uintptr_t start, size_t bytes, int protection, int key);
void note_replacement(uintptr_t start, size_t bytes);

// Offers it each run that still maps the file. It says whether it has made the run anonymous.
using Replacer = bool (*)(uintptr_t start, size_t bytes, int protection);
void replace_with(Replacer replacer, uintptr_t start, size_t bytes, int protection);

// True if nothing is left for the kernel to do.
bool advise(uintptr_t start, size_t bytes, int advice);

void wipe_in_child();

}  // namespace page_traits
}  // namespace oakum
