// libc's string functions. Each counts as far as it had to look, and no further: a parser that
// compares a word in a large buffer has not read the whole buffer.
#include <stdlib.h>

#include "exact/access.h"
#include "exact/wrap.h"

namespace oakum::exact {

OAKUM_NOTE_AFTER(size_t, strlen, (const char* text), (text),
                 record(text, result + 1, Access::kRead))
OAKUM_NOTE_AFTER(size_t, strnlen, (const char* text, size_t n), (text, n),
                 record_read(text, min(result + 1, n)))
OAKUM_NOTE_AFTER(size_t, wcslen, (const wchar_t* text), (text),
                 record_read(text, (result + 1) * sizeof *text))

namespace {

size_t length_of(const char* text, size_t limit = kNoLimit) {
  return limit == kNoLimit ? OAKUM_ORIGINAL(strlen)(text) : OAKUM_ORIGINAL(strnlen)(text, limit);
}

void record_text(const char* text) { record_string(text, Access::kRead); }

void record_string_copy(char* target, const char* source) {
  const size_t bytes = length_of(source) + 1;
  record_read(source, bytes);
  record_write(target, bytes);
}

void record_padded_copy(char* target, const char* source, size_t bytes) {
  record_string(source, Access::kRead, bytes);
  record_write(target, bytes);
}

void record_append(char* target, const char* source, size_t limit) {
  const size_t before = length_of(target);
  record_read(target, before + 1);
  record_string(source, Access::kRead, limit);
  record_write(target + before, length_of(source, limit) + 1);
}

void record_ordering(const char* a, const char* b, size_t limit, bool ignoring_case) {
  if (chunk_map::find(a) == nullptr && chunk_map::find(b) == nullptr) return;
  const int ignored_bit = ignoring_case ? 'a' ^ 'A' : 0;
  size_t count = 0;
  for (bool alike = true; alike && count < limit; ++count) {
    alike = a[count] != '\0' && b[count] != '\0' && ((a[count] ^ b[count]) & ~ignored_bit) == 0;
  }
  record_read(a, count);
  record_read(b, count);
}

void record_scan(const char* text, const char* found, size_t length = 1) {
  record_read(text, found != nullptr ? found + length - text : length_of(text) + 1);
}

// strtok and its kin end the token by writing over the delimiter.
void record_token(char* token, const char* delimiters) {
  record_text(delimiters);
  if (token != nullptr) record_update(token, length_of(token) + 1);
}

char* duplicate(const char* text, size_t limit) {
  const size_t length = length_of(text, limit);
  auto* copy = static_cast<char*>(entry::as_bound_at_run_time(malloc)(length + 1));
  if (copy == nullptr) return nullptr;
  for (size_t i = 0; i < length; ++i) copy[i] = text[i];
  copy[length] = '\0';
  record_read(text, min(length + 1, limit));
  record_write(copy, length + 1);
  return copy;
}

}  // namespace

#define OAKUM_COPIES_STRING(name)                                                     \
  OAKUM_NOTE_BEFORE(char*, name, (char* to, const char* from), (to, from),            \
                    record_string_copy(to, from))                                     \
  OAKUM_NOTE_BEFORE(char*, __##name##_chk, (char* to, const char* from, size_t room), \
                    (to, from, room), record_string_copy(to, from))

#define OAKUM_COPIES_AT_MOST(name, notes)                                                       \
  OAKUM_NOTE_BEFORE(char*, name, (char* to, const char* from, size_t n), (to, from, n),         \
                    notes(to, from, n))                                                         \
  OAKUM_NOTE_BEFORE(char*, __##name##_chk, (char* to, const char* from, size_t n, size_t room), \
                    (to, from, n, room), notes(to, from, n))

OAKUM_COPIES_STRING(strcpy)
OAKUM_COPIES_STRING(stpcpy)
OAKUM_COPIES_AT_MOST(strncpy, record_padded_copy)
OAKUM_COPIES_AT_MOST(stpncpy, record_padded_copy)
OAKUM_COPIES_AT_MOST(strncat, record_append)
OAKUM_NOTE_BEFORE(char*, strcat, (char* to, const char* from), (to, from),
                  record_append(to, from, kNoLimit))
OAKUM_NOTE_BEFORE(char*, __strcat_chk, (char* to, const char* from, size_t room), (to, from, room),
                  record_append(to, from, kNoLimit))

// Our own, so that the copy's site is the caller and not libc.
OAKUM_INTERPOSE(char*, strdup, const char* text) { return duplicate(text, kNoLimit); }
OAKUM_INTERPOSE(char*, strndup, const char* text, size_t n) { return duplicate(text, n); }

OAKUM_NOTE_BEFORE(int, strcmp, (const char* a, const char* b), (a, b),
                  record_ordering(a, b, kNoLimit, false))
OAKUM_NOTE_BEFORE(int, strcasecmp, (const char* a, const char* b), (a, b),
                  record_ordering(a, b, kNoLimit, true))
OAKUM_NOTE_BEFORE(int, strncmp, (const char* a, const char* b, size_t n), (a, b, n),
                  record_ordering(a, b, n, false))
OAKUM_NOTE_BEFORE(int, strncasecmp, (const char* a, const char* b, size_t n), (a, b, n),
                  record_ordering(a, b, n, true))
OAKUM_NOTE_BEFORE(int, strcoll, (const char* a, const char* b), (a, b),
                  (record_text(a), record_text(b)))

OAKUM_NOTE_AFTER(char*, strchr, (const char* text, int wanted), (text, wanted),
                 record_scan(text, result))
OAKUM_NOTE_AFTER(char*, strchrnul, (const char* text, int wanted), (text, wanted),
                 record_scan(text, result))
OAKUM_NOTE_BEFORE(char*, strrchr, (const char* text, int wanted), (text, wanted),
                  record_scan(text, nullptr))
OAKUM_NOTE_AFTER(char*, strstr, (const char* text, const char* wanted), (text, wanted),
                 (record_scan(text, result, length_of(wanted)), record_text(wanted)))
OAKUM_NOTE_AFTER(char*, strcasestr, (const char* text, const char* wanted), (text, wanted),
                 (record_scan(text, result, length_of(wanted)), record_text(wanted)))
OAKUM_NOTE_AFTER(char*, strpbrk, (const char* text, const char* set), (text, set),
                 (record_scan(text, result), record_text(set)))
OAKUM_NOTE_AFTER(size_t, strspn, (const char* text, const char* set), (text, set),
                 (record_read(text, result + 1), record_text(set)))
OAKUM_NOTE_AFTER(size_t, strcspn, (const char* text, const char* set), (text, set),
                 (record_read(text, result + 1), record_text(set)))

OAKUM_NOTE_AFTER(char*, strtok, (char* text, const char* set), (text, set),
                 (record_read(text, 1), record_token(result, set)))
OAKUM_NOTE_AFTER(char*, strtok_r, (char* text, const char* set, char** rest), (text, set, rest),
                 (record_read(text, 1), record_token(result, set),
                  record_update(rest, sizeof *rest)))
OAKUM_NOTE_AFTER(char*, strsep, (char** rest, const char* set), (rest, set),
                 (record_token(result, set), record_update(rest, sizeof *rest)))

}  // namespace oakum::exact
