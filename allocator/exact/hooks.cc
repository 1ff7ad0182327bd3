// The calls that -fsanitize=thread puts before loads and stores. AddressSanitizer's would not do:
// it checks an address once, so the store in `p->count++` would go unseen.
#include "entry/exports.h"
#include "exact/access.h"
#include "exact/sites.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of names

// Each starts a cache line, since a program spends much of its time here.
#define OAKUM_HOOK(kind, bytes, access)                                                \
  OAKUM_EXPORT __attribute__((aligned(64))) void __tsan_##kind##bytes(void* pointer) { \
    record(pointer, bytes, access);                                                    \
  }                                                                                    \
  OAKUM_EXPORT void __tsan_unaligned_##kind##bytes(void*)                              \
      __attribute__((alias("__tsan_" #kind #bytes)));

#define OAKUM_HOOKS(bytes)               \
  OAKUM_HOOK(read, bytes, Access::kRead) \
  OAKUM_HOOK(write, bytes, Access::kWrite)

// Libraries that find themselves built for the sanitizer describe their locks to it.
#define OAKUM_IGNORED(name) \
  OAKUM_EXPORT void __tsan_##name() {}

// NOLINTEND(bugprone-macro-parentheses)

namespace oakum::exact {

// As compiler/inline_hooks.h has them.
static_assert(kRegionBytes == 1 << 26 && kMapPageBytes == 1 << 12 && kGranuleBytes == 1 << 4);
static_assert(offsetof(Tables, recent_time) == 0 && offsetof(Tables, records) == 8);
static_assert(offsetof(Tables, regions) == 64 && offsetof(Region, granules) == 65536);
static_assert(sizeof(Chunk) == 1 << 7 && offsetof(Chunk, owner) == 0);
static_assert(offsetof(Chunk, last_access) == 8 && offsetof(Chunk, by_owner.reads) == 16);
static_assert(offsetof(Chunk, by_owner.writes) == 24 && offsetof(Chunk, by_owner.low) == 32);
static_assert(offsetof(Chunk, by_owner.high) == 40);

extern "C" {

OAKUM_HOOKS(1)
OAKUM_HOOKS(2)
OAKUM_HOOKS(4)
OAKUM_HOOKS(8)
OAKUM_HOOKS(16)

OAKUM_EXPORT void __tsan_read_range(void* pointer, size_t bytes) { record_read(pointer, bytes); }
OAKUM_EXPORT void __tsan_write_range(void* pointer, size_t bytes) { record_write(pointer, bytes); }
OAKUM_EXPORT void __tsan_vptr_read(void* slot) { record(slot, sizeof slot, Access::kRead); }

OAKUM_EXPORT void __tsan_vptr_update(void* slot, void* vtable) {
  record_write(slot, sizeof slot);
  Chunk* chunk = chunk_map::find(slot);
  if (chunk == nullptr || chunk->start != address_of(slot)) return;
  site_of(*chunk).consider_vtable(*chunk);
  chunk->vtable = address_of(vtable);
  chunk->reads_before_vtable = chunk->accesses().reads;
}

// clang 15 and later call these in place of libc's, and they lead to our own.
OAKUM_EXPORT void* __tsan_memcpy(void* target, const void* source, size_t bytes) {
  return __builtin_memcpy(target, source, bytes);
}
OAKUM_EXPORT void* __tsan_memmove(void* target, const void* source, size_t bytes) {
  return __builtin_memmove(target, source, bytes);
}
OAKUM_EXPORT void* __tsan_memset(void* target, int value, size_t bytes) {
  return __builtin_memset(target, value, bytes);
}

OAKUM_IGNORED(func_entry)
OAKUM_IGNORED(func_exit)
OAKUM_IGNORED(acquire)
OAKUM_IGNORED(release)
OAKUM_IGNORED(ignore_thread_begin)
OAKUM_IGNORED(ignore_thread_end)
OAKUM_IGNORED(mutex_create)
OAKUM_IGNORED(mutex_destroy)
OAKUM_IGNORED(mutex_pre_lock)
OAKUM_IGNORED(mutex_post_lock)
OAKUM_IGNORED(mutex_pre_unlock)
OAKUM_IGNORED(mutex_post_unlock)
OAKUM_IGNORED(mutex_pre_signal)
OAKUM_IGNORED(mutex_post_signal)
OAKUM_IGNORED(mutex_pre_divert)
OAKUM_IGNORED(mutex_post_divert)

}  // extern "C"
}  // namespace oakum::exact
