// The C allocation functions. Each reaches its slow path by a tail call, so that the slow path's
// caller is the program.
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "entry/exports.h"
#include "entry/fast_path.h"
#include "entry/fork_gate.h"
#include "heap/misuse.h"
#include "heap/page_heap.h"
#include "quarantine/quarantine.h"
#include "service/service.h"
#include "slow_path/allocate.h"

extern "C" __attribute__((weak, visibility("default"))) const char* gnu_get_libc_version();

namespace oakum::entry {
namespace {

constinit Next<void*(size_t)> next_malloc("malloc");
constinit Next<void*(size_t, size_t)> next_calloc("calloc");

bool is_glibc() { return &gnu_get_libc_version != nullptr; }

// glibc frees the object; musl returns a small one.
bool realloc_to_zero_frees() { return is_glibc(); }

// One that is no power of two is rounded up by glibc's memalign, and by its aligned_alloc
// until 2.38.
bool aligned_alloc_rounds_up() {
  return is_glibc() && View(gnu_get_libc_version()).after(sizeof "2." - 1).take_number() < 38;
}

void* refuse_alignment() {
  errno = EINVAL;
  return nullptr;
}

void* or_no_memory(void* object) {
  if (object == nullptr) errno = ENOMEM;
  return object;
}

OAKUM_NOINLINE void* malloc_slowly(size_t bytes) {
  if (standing_aside.get()) return next_malloc.get()(bytes);
  return or_no_memory(fork_gate::allocate(bytes, heap::kMinAlignment, OAKUM_CALLER_FRAME()).object);
}

OAKUM_NOINLINE void* calloc_slowly(size_t bytes) {
  if (standing_aside.get()) return next_calloc.get()(1, bytes);
  const auto [object, zeroed] =
      fork_gate::allocate(bytes, heap::kMinAlignment, OAKUM_CALLER_FRAME());
  if (object == nullptr || zeroed) return or_no_memory(object);
  // So large a table is often sparse, and may have come from the cache.
  if (bytes > heap::page_heap::kMaxRunBytes && slow_path::drop_pages(object)) return object;
  return __builtin_memset(object, 0, bytes);
}

OAKUM_NOINLINE void* realloc_slowly(void* object, size_t bytes) {
  heap::Span* span = slow_path::find_span(object);
  if (span == nullptr) return next_realloc.get()(object, fork_gate::size_elsewhere(bytes));
  if (bytes == 0 && realloc_to_zero_frees()) {
    slow_path::release(span, object);
    return nullptr;
  }
  const sites::Frame caller = OAKUM_CALLER_FRAME();
  return or_no_memory(fork_gate::pass(
      [&] {
        if (!quarantine::is_on.get()) heap::misuse::check_object(span, object);
        return slow_path::reallocate(span, object, bytes, caller);
      },
      [&] { return fork_gate::move_elsewhere(object, slow_path::usable_bytes(span), bytes); }));
}

OAKUM_INLINE void check_own_slot(const heap::FreeSlot* slot) {
  const heap::Span* span = heap::page_map::span_of(address_of(slot));
  heap::misuse::check_slot(static_cast<const heap::SmallSpan*>(span), slot);
}

OAKUM_INLINE void* allocate(size_t bytes) {
  void* object = try_allocate(bytes);
  return OAKUM_LIKELY(object != nullptr) ? object : malloc_slowly(bytes);
}

OAKUM_INLINE void* reallocate(void* object, size_t bytes) {
  if (object == nullptr) return allocate(bytes);
  const heap::SizeClass size_class = own_class_of(object);
  if (size_class >= heap::kClassCount || bytes == 0) return realloc_slowly(object, bytes);
  heap::Bin& bin = this_thread->bin(size_class);
  auto* slot = static_cast<heap::FreeSlot*>(object);
  if (OAKUM_UNLIKELY(!bin.is_surely_live(slot))) check_own_slot(slot);
  const size_t slot_bytes = heap::slot_bytes_of(size_class);
  if (heap::keeps_its_slot(bytes, slot_bytes)) return object;
  void* moved = try_allocate(bytes);
  if (moved == nullptr) return realloc_slowly(object, bytes);
  __builtin_memcpy(moved, object, min(bytes, slot_bytes));
  cache(slot, bin);
  return moved;
}

OAKUM_INLINE void* allocate_aligned(size_t alignment, size_t bytes, const sites::Frame& caller) {
  if (standing_aside.get()) return next_aligned_alloc.get()(alignment, bytes);
  return fork_gate::allocate(bytes, max(alignment, heap::kMinAlignment), caller).object;
}

OAKUM_NOINLINE void* memalign_slowly(size_t alignment, size_t bytes) {
  if (alignment > size_t{1} << 63) return refuse_alignment();
  size_t rounded = 1;
  while (rounded < alignment) rounded *= 2;
  return or_no_memory(allocate_aligned(rounded, bytes, OAKUM_CALLER_FRAME()));
}

OAKUM_NOINLINE int posix_memalign_slowly(void** result, size_t alignment, size_t bytes) {
  void* object = or_no_memory(allocate_aligned(alignment, bytes, OAKUM_CALLER_FRAME()));
  if (object == nullptr) return ENOMEM;
  *result = object;
  return 0;
}

// `alignment` is a power of two.
OAKUM_INLINE void* memalign_quickly(size_t alignment, size_t bytes) {
  void* object = try_allocate(bytes, alignment);
  return OAKUM_LIKELY(object != nullptr) ? object : memalign_slowly(alignment, bytes);
}

// Apart, so that the usual case saves no registers for it. Only musl takes 0.
OAKUM_NOINLINE void* aligned_alloc_oddly(size_t alignment, size_t bytes) {
  const bool is_taken = (alignment == 0 && !is_glibc()) || aligned_alloc_rounds_up();
  return is_taken ? memalign_slowly(alignment, bytes) : refuse_alignment();
}

size_t product_or_most(size_t count, size_t size) {
  size_t bytes = 0;
  return __builtin_mul_overflow(count, size, &bytes) ? ~size_t{0} : bytes;
}

OAKUM_NOINLINE size_t usable_size_slowly(void* object) {
  if (object == nullptr) return 0;
  const heap::Span* span = slow_path::find_span(object);
  return span != nullptr ? slow_path::usable_bytes(span) : next_usable_size.get()(object);
}

// A pointer that is not ours came from libc's own malloc, by a name such as __libc_malloc.
OAKUM_NOINLINE void release_any(void* object) {
  heap::Span* span = slow_path::find_span(object);
  if (span == nullptr) return next_free.get()(object);
  slow_path::release(span, object);
}

OAKUM_INLINE void release_now(void* object) {
  if (!quarantine::try_admit(address_of(object))) release_any(object);
}

// Apart, so that a free under glibc saves no registers for it.
OAKUM_NOINLINE void release_through_gate(void* object) {
  fork_gate::pass([=] { release_now(object); }, [=] { fork_gate::release_later(object); });
}

}  // namespace

OAKUM_NOINLINE void release_slowly(void* object) {
  if (object == nullptr) return;
  if (OAKUM_UNLIKELY(fork_gate::is_used.get())) return release_through_gate(object);
  release_now(object);
}

OAKUM_NOINLINE void release_if_live(heap::FreeSlot* slot, heap::Bin& bin) {
  check_own_slot(slot);
  cache(slot, bin);
}

OAKUM_NOINLINE void flush_bin(heap::Bin& bin) {
  fork_gate::pass(
      [&] {
        this_thread->flush(bin);
        service::notice_heap_change();
      },
      [] {});  // the next free tries again
}

}  // namespace oakum::entry

using namespace oakum;         // NOLINT(google-build-using-namespace)
using namespace oakum::entry;  // NOLINT(google-build-using-namespace)

extern "C" {

OAKUM_EXPORT void* malloc(size_t bytes) noexcept { return allocate(bytes); }
OAKUM_EXPORT void free(void* object) noexcept { release(object); }
OAKUM_EXPORT void cfree(void* object) noexcept { as_bound_at_run_time(free)(object); }
OAKUM_EXPORT void free_sized(void* object, size_t) noexcept { as_bound_at_run_time(free)(object); }
OAKUM_EXPORT void free_aligned_sized(void* object, size_t, size_t) noexcept {
  as_bound_at_run_time(free)(object);
}

OAKUM_EXPORT void* calloc(size_t count, size_t size) noexcept {
  const size_t bytes = product_or_most(count, size);
  void* object = try_allocate(bytes);
  return OAKUM_LIKELY(object != nullptr) ? __builtin_memset(object, 0, bytes)
                                         : calloc_slowly(bytes);
}

OAKUM_EXPORT void* realloc(void* object, size_t bytes) noexcept {
  return reallocate(object, bytes);
}

// Like libc's, this goes through whichever realloc the program uses.
OAKUM_EXPORT void* reallocarray(void* object, size_t count, size_t size) noexcept {
  return as_bound_at_run_time(realloc)(object, product_or_most(count, size));
}

OAKUM_EXPORT void* memalign(size_t alignment, size_t bytes) noexcept {
  if (OAKUM_LIKELY(is_power_of_two(alignment))) return memalign_quickly(alignment, bytes);
  return alignment == 0 || is_glibc() ? memalign_slowly(alignment, bytes) : refuse_alignment();
}

OAKUM_EXPORT void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return OAKUM_LIKELY(is_power_of_two(alignment)) ? memalign_quickly(alignment, bytes)
                                                  : aligned_alloc_oddly(alignment, bytes);
}

OAKUM_EXPORT int posix_memalign(void** result, size_t alignment, size_t bytes) noexcept {
  if (!is_power_of_two(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* object = try_allocate(bytes, alignment);
  if (OAKUM_UNLIKELY(object == nullptr)) return posix_memalign_slowly(result, alignment, bytes);
  *result = object;
  return 0;
}

OAKUM_EXPORT void* valloc(size_t bytes) noexcept {
  return memalign_slowly(os::page_bytes(), bytes);
}

OAKUM_EXPORT void* pvalloc(size_t bytes) noexcept {
  return memalign_slowly(os::page_bytes(), max(bytes, round_up(bytes, os::page_bytes())));
}

OAKUM_EXPORT size_t malloc_usable_size(void* object) noexcept {
  const heap::SizeClass size_class =
      heap::page_map::class_in(heap::page_map::tag_of(address_of(object)));
  return OAKUM_LIKELY(size_class != heap::kLargeClass) ? heap::slot_bytes_of(size_class)
                                                       : usable_size_slowly(object);
}

}  // extern "C"
