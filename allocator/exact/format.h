// What printf and scanf do with their arguments, read from the format. Neither uses up `arguments`.
#pragma once

#include <stdarg.h>

namespace oakum::exact {

void record_printed(const char* format, va_list arguments);
// `assigned` is what scanf returned.
void record_scanned(const char* format, va_list arguments, int assigned);

}  // namespace oakum::exact
