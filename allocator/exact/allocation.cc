// malloc and its kin. The memory comes from the allocator that the program would have used anyway.
#include "exact/allocation.h"

#include <malloc.h>

#include "exact/access.h"
#include "exact/chunk_table.h"
#include "exact/verdict.h"
#include "exact/wrap.h"

namespace oakum::exact {
namespace {

// Some allocators would put two smaller objects in one granule.
size_t padded(size_t bytes) { return max(bytes, kGranuleBytes); }

void* opened(void* object, size_t bytes, const sites::Frame& caller) {
  if (object == nullptr) return nullptr;
  set_trap(address_of(object), bytes, 0);
  chunk_table::open(object, bytes, caller);
  return object;
}

}  // namespace

OAKUM_WRAP(void*, malloc, size_t bytes) {
  return opened(OAKUM_ORIGINAL(malloc)(padded(bytes)), bytes, OAKUM_CALLER_FRAME());
}

OAKUM_WRAP(void, free, void* object) {
  if (Chunk* chunk = chunk_table::withdraw(object)) chunk_table::close(*chunk, false);
  OAKUM_ORIGINAL(free)(object);
}

// Its zeroes do not count as a write: the program may never have needed them.
OAKUM_WRAP(void*, calloc, size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) return OAKUM_ORIGINAL(calloc)(count, size);
  void* object = OAKUM_ORIGINAL(calloc)(1, padded(bytes));
  if (object != nullptr) chunk_table::open(object, bytes, OAKUM_CALLER_FRAME());
  return object;
}

// Ends one chunk and begins another, even in place. The copy reads the first and writes the second.
OAKUM_WRAP(void*, realloc, void* object, size_t bytes) {
  if (object == nullptr) return interposed_malloc(bytes);
  const size_t kept = min(malloc_usable_size(object), bytes);
  Chunk* old = chunk_table::withdraw(object);
  if (old != nullptr) chunk_table::wait_for_snapshot(*old);
  void* moved = OAKUM_ORIGINAL(realloc)(object, bytes == 0 ? 0 : padded(bytes));
  if (moved == nullptr && bytes != 0) {
    if (old != nullptr) chunk_table::put_back(*old);
    return nullptr;
  }
  const bool lent = old == nullptr || old->lent || site_of(*old).seen_in_part.get();
  if (old != nullptr) {
    const Accesses seen = old->accesses();
    if (kept != 0 && seen.writes != 0) record_unowned(seen.low, 1, Access::kRead, *old);
    chunk_table::close(*old, bytes > old->bytes);
  }
  if (moved == nullptr) return nullptr;
  set_trap(address_of(moved), bytes, kept);
  if (Chunk* chunk = chunk_table::open(moved, bytes, OAKUM_CALLER_FRAME())) chunk->lent = lent;
  record_write(moved, kept);
  return moved;
}

OAKUM_INTERPOSE(void*, reallocarray, void* object, size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) bytes = ~size_t{0};
  return entry::as_bound_at_run_time(realloc)(object, bytes);
}

OAKUM_WRAP(void*, memalign, size_t alignment, size_t bytes) {
  return opened(OAKUM_ORIGINAL(memalign)(alignment, padded(bytes)), bytes, OAKUM_CALLER_FRAME());
}

OAKUM_WRAP(void*, aligned_alloc, size_t alignment, size_t bytes) {
  return opened(OAKUM_ORIGINAL(aligned_alloc)(alignment, padded(bytes)), bytes,
                OAKUM_CALLER_FRAME());
}

OAKUM_WRAP(int, posix_memalign, void** result, size_t alignment, size_t bytes) {
  const int error = OAKUM_ORIGINAL(posix_memalign)(result, alignment, padded(bytes));
  if (error != 0) return error;
  record_write(result, sizeof *result);
  opened(*result, bytes, OAKUM_CALLER_FRAME());
  return 0;
}

OAKUM_INTERPOSE(void*, valloc, size_t bytes) {
  return interposed_memalign(os::page_bytes(), bytes);
}

OAKUM_INTERPOSE(void*, pvalloc, size_t bytes) {
  const size_t whole_pages = max(bytes, round_up(bytes, os::page_bytes()));
  return interposed_memalign(os::page_bytes(), whole_pages);
}

bool was_asked_to_allocate() { return original_malloc.function.get() != nullptr; }

}  // namespace oakum::exact
