// A mapping of a file on a noexec mount cannot be made executable, as anonymous memory can.
#pragma once

#include "base/basics.h"

namespace oakum::entry {

// Before the program asks for PROT_EXEC on a range that is already private and left alone: puts
// anonymous copies in place of the pages for which the kernel would refuse that.
void allow_execution(uintptr_t start, size_t bytes, int protection);

}  // namespace oakum::entry
