// A mapping of a file on a noexec mount cannot be made executable, as anonymous memory can.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace oakum::entry {

// Before the program asks for PROT_EXEC on a range: puts anonymous copies in place of the pages
// for which the kernel would refuse that. `has_traits` is what make_private() said of it. Pages
// that are still shared stay as they are, since ageing would drop a copy.
void allow_execution(uintptr_t start, size_t bytes, int protection, bool has_traits);

}  // namespace oakum::entry
