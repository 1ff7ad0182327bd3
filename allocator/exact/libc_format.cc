// The printf and scanf families. Each variadic form goes through the wrapper of its va_list form.
#include <stdio.h>

#include "exact/access.h"
#include "exact/format.h"
#include "exact/wrap.h"

namespace oakum::exact {
namespace {

void record_formatted(char* buffer, size_t room, int length) {
  if (length >= 0) record_write(buffer, min<size_t>(room, length + size_t{1}));
}

void record_allocated(char** text, int length) {
  if (length < 0) return;
  record_write(text, sizeof *text);
  record_write(*text, length + size_t{1});
}

}  // namespace

// `parameters` come before the format, each with a comma after it.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define OAKUM_VARIADIC(name, list_name, parameters, arguments)                               \
  OAKUM_INTERPOSE(int, name, OAKUM_UNPARENTHESISED parameters const char* format, ...) {     \
    va_list list;                                                                            \
    va_start(list, format);                                                                  \
    const int result = interposed_##list_name(OAKUM_UNPARENTHESISED arguments format, list); \
    va_end(list);                                                                            \
    return result;                                                                           \
  }

#define OAKUM_PRINTS(name, list_name, parameters, arguments, notes)                               \
  OAKUM_WRAP(int, list_name, OAKUM_UNPARENTHESISED parameters const char* format, va_list list) { \
    record_printed(format, list);                                                                 \
    const int result = OAKUM_ORIGINAL(list_name)(OAKUM_UNPARENTHESISED arguments format, list);   \
    notes;                                                                                        \
    return result;                                                                                \
  }                                                                                               \
  OAKUM_VARIADIC(name, list_name, parameters, arguments)

#define OAKUM_SCANS(name, list_name, parameters, arguments, notes)                                \
  OAKUM_WRAP(int, list_name, OAKUM_UNPARENTHESISED parameters const char* format, va_list list) { \
    notes;                                                                                        \
    va_list copy;                                                                                 \
    va_copy(copy, list);                                                                          \
    const int result = OAKUM_ORIGINAL(list_name)(OAKUM_UNPARENTHESISED arguments format, copy);   \
    va_end(copy);                                                                                 \
    record_scanned(format, list, result);                                                         \
    return result;                                                                                \
  }                                                                                               \
  OAKUM_VARIADIC(name, list_name, parameters, arguments)
// NOLINTEND(bugprone-macro-parentheses)

OAKUM_PRINTS(printf, vprintf, (), (), )
OAKUM_PRINTS(__printf_chk, __vprintf_chk, (int flag, ), (flag, ), )
OAKUM_PRINTS(fprintf, vfprintf, (FILE * file, ), (file, ), )
OAKUM_PRINTS(__fprintf_chk, __vfprintf_chk, (FILE * file, int flag, ), (file, flag, ), )
OAKUM_PRINTS(dprintf, vdprintf, (int file, ), (file, ), )
OAKUM_PRINTS(__dprintf_chk, __vdprintf_chk, (int file, int flag, ), (file, flag, ), )
OAKUM_PRINTS(sprintf, vsprintf, (char* to, ), (to, ), record_formatted(to, kNoLimit, result))
OAKUM_PRINTS(__sprintf_chk, __vsprintf_chk, (char* to, int flag, size_t room, ), (to, flag, room, ),
             record_formatted(to, room, result))
OAKUM_PRINTS(snprintf, vsnprintf, (char* to, size_t n, ), (to, n, ),
             record_formatted(to, n, result))
OAKUM_PRINTS(__snprintf_chk, __vsnprintf_chk, (char* to, size_t n, int flag, size_t room, ),
             (to, n, flag, room, ), record_formatted(to, n, result))
OAKUM_PRINTS(asprintf, vasprintf, (char** to, ), (to, ), record_allocated(to, result))
OAKUM_PRINTS(__asprintf_chk, __vasprintf_chk, (char** to, int flag, ), (to, flag, ),
             record_allocated(to, result))

OAKUM_SCANS(__isoc99_scanf, __isoc99_vscanf, (), (), )
OAKUM_SCANS(__isoc99_fscanf, __isoc99_vfscanf, (FILE * file, ), (file, ), )
// libc, too, first finds the end of the text.
OAKUM_SCANS(__isoc99_sscanf, __isoc99_vsscanf, (const char* text, ), (text, ),
            record_string(text, Access::kRead))

}  // namespace oakum::exact
