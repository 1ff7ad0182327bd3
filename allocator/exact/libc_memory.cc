// libc's functions on blocks of memory. A call counts as one access to each block.
#include "exact/access.h"
#include "exact/wrap.h"

namespace oakum::exact {
namespace {

OAKUM_INLINE void record_copy(void* target, const void* source, size_t bytes) {
  record(source, bytes, Access::kRead);
  record(target, bytes, Access::kWrite);
}

OAKUM_INLINE void record_comparison(const void* a, const void* b, size_t bytes) {
  record(a, bytes, Access::kRead);
  record(b, bytes, Access::kRead);
}

// Up to and including the `length` bytes that were found, or else all of it.
void record_search(const void* block, size_t bytes, const void* found, size_t length = 1) {
  record_read(block, found != nullptr ? address_of(found) + length - address_of(block) : bytes);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define OAKUM_COPIES(name, unit)                                                                \
  OAKUM_NOTE_BEFORE(void*, name, (void* to, const void* from, size_t n), (to, from, n),         \
                    record_copy(to, from, n*(unit)))                                            \
  OAKUM_NOTE_BEFORE(void*, __##name##_chk, (void* to, const void* from, size_t n, size_t room), \
                    (to, from, n, room), record_copy(to, from, n*(unit)))

#define OAKUM_FILLS(name, unit)                                                          \
  OAKUM_NOTE_BEFORE(void*, name, (void* to, int value, size_t n), (to, value, n),        \
                    record(to, n*(unit), Access::kWrite))                                \
  OAKUM_NOTE_BEFORE(void*, __##name##_chk, (void* to, int value, size_t n, size_t room), \
                    (to, value, n, room), record_write(to, n*(unit)))

#define OAKUM_COMPARES(name, unit)                                                  \
  OAKUM_NOTE_BEFORE(int, name, (const void* a, const void* b, size_t n), (a, b, n), \
                    record_comparison(a, b, n*(unit)))
// NOLINTEND(bugprone-macro-parentheses)

OAKUM_COPIES(memcpy, 1)
OAKUM_COPIES(memmove, 1)
OAKUM_COPIES(mempcpy, 1)
OAKUM_COPIES(wmemcpy, sizeof(wchar_t))
OAKUM_COPIES(wmemmove, sizeof(wchar_t))
OAKUM_FILLS(memset, 1)
OAKUM_FILLS(wmemset, sizeof(wchar_t))
OAKUM_COMPARES(memcmp, 1)
OAKUM_COMPARES(bcmp, 1)
OAKUM_COMPARES(wmemcmp, sizeof(wchar_t))

OAKUM_NOTE_BEFORE(void, bcopy, (const void* from, void* to, size_t n), (from, to, n),
                  record_copy(to, from, n))
OAKUM_NOTE_BEFORE(void, bzero, (void* to, size_t n), (to, n), record_write(to, n))
OAKUM_NOTE_BEFORE(void, explicit_bzero, (void* to, size_t n), (to, n), record_write(to, n))
OAKUM_NOTE_BEFORE(void, __explicit_bzero_chk, (void* to, size_t n, size_t room), (to, n, room),
                  record_write(to, n))
OAKUM_NOTE_AFTER(void*, memccpy, (void* to, const void* from, int stop, size_t n),
                 (to, from, stop, n),
                 record_copy(to, from, result != nullptr ? address_of(result) - address_of(to) : n))

OAKUM_NOTE_AFTER(void*, memchr, (const void* block, int wanted, size_t n), (block, wanted, n),
                 record_search(block, n, result))
OAKUM_NOTE_AFTER(void*, rawmemchr, (const void* block, int wanted), (block, wanted),
                 record_search(block, 0, result))
OAKUM_NOTE_AFTER(void*, wmemchr, (const void* block, wchar_t wanted, size_t n), (block, wanted, n),
                 record_search(block, n * sizeof wanted, result, sizeof wanted))
OAKUM_NOTE_BEFORE(void*, memrchr, (const void* block, int wanted, size_t n), (block, wanted, n),
                  record_read(block, n))

OAKUM_WRAP(void*, memmem, const void* block, size_t bytes, const void* wanted, size_t length) {
  void* found = OAKUM_ORIGINAL(memmem)(block, bytes, wanted, length);
  record_search(block, bytes, found, length);
  record_read(wanted, length);
  return found;
}

// bsearch needs nothing: only the program's own comparison looks at the elements.
OAKUM_NOTE_BEFORE(void, qsort, (void* array, size_t n, size_t size, void* compare),
                  (array, n, size, compare), record_update(array, n* size))
OAKUM_NOTE_BEFORE(void, qsort_r, (void* array, size_t n, size_t size, void* compare, void* context),
                  (array, n, size, compare, context), record_update(array, n* size))

}  // namespace oakum::exact
