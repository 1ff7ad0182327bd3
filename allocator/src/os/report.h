#pragma once

#include "base/text.h"

namespace oakum::os {

// Writes "oakum: <message>" to standard error.
void warn(View message);

// Warns, then aborts the program.
[[noreturn]] void die(View message);

}  // namespace oakum::os

#define OAKUM_STRING(x) #x
#define OAKUM_LINE(x) OAKUM_STRING(x)
#ifdef OAKUM_CHECKED
#define OAKUM_ASSERT(condition) \
  ((condition) ? void() : ::oakum::os::die(__FILE__ ":" OAKUM_LINE(__LINE__) ": " #condition))
#else
#define OAKUM_ASSERT(condition) static_cast<void>(sizeof(condition))
#endif
