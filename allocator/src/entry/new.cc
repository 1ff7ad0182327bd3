// operator new and delete. A program may replace just the basic forms and expect the rest to go
// through them, so ours do. We cannot throw; on failure the C++ runtime's own operator takes over,
// tries malloc again, runs the new-handler and throws. It is found then, so it may be loaded late.
#include <stdlib.h>

#include <new>
#include <type_traits>

#include "entry/exports.h"
#include "entry/fast_path.h"
#include "entry/fork_gate.h"
#include "os/report.h"

namespace oakum::entry {
namespace {

using std::align_val_t;
using std::nothrow_t;

// Not remembered, because the runtime that has it may be unloaded again.
template <typename... Arguments>
void* call_runtime(const char* name, Arguments... arguments) {
  void* function = os::find_next_function(name);
  if (function == nullptr) os::die("out of memory, and no C++ runtime to throw bad_alloc");
  return reinterpret_cast<void* (*)(Arguments...)>(function)(arguments...);
}

OAKUM_NOINLINE void* new_slowly(size_t bytes) {
  void* object = standing_aside.get()
                     ? as_bound_at_run_time(malloc)(max<size_t>(bytes, 1))
                     : fork_gate::allocate(bytes, heap::kMinAlignment, OAKUM_CALLER_FRAME()).object;
  return object != nullptr ? object : call_runtime("_Znwm", bytes);
}

OAKUM_NOINLINE void* new_aligned(size_t bytes, align_val_t alignment) {
  const size_t boundary = max(static_cast<size_t>(alignment), heap::kMinAlignment);
  void* object = nullptr;
  if (standing_aside.get()) {
    if (as_bound_at_run_time(posix_memalign)(&object, boundary, bytes) != 0) object = nullptr;
  } else {
    object = fork_gate::allocate(bytes, boundary, OAKUM_CALLER_FRAME()).object;
  }
  return object != nullptr ? object : call_runtime("_ZnwmSt11align_val_t", bytes, alignment);
}

// Whether the program has left this operator to us.
template <typename... Arguments>
bool is_ours(std::type_identity_t<void* (*)(Arguments...)> allocator) {
  return os::is_our_code(reinterpret_cast<uintptr_t>(as_bound_at_run_time(allocator)));
}

// Only the runtime's nothrow forms can catch what a new-handler or the program's operator throws.
template <typename Signature, typename... Arguments>
OAKUM_INLINE void* new_or_null(bool ours, Next<Signature>& next, size_t alignment, size_t bytes,
                               const Arguments&... rest) {
  void* object = nullptr;
  if (ours && !standing_aside.get()) {
    object = alignment == 0 ? try_allocate(bytes) : try_allocate(bytes, alignment);
    if (object != nullptr) return object;
    object = fork_gate::allocate(bytes, max(alignment, heap::kMinAlignment), OAKUM_CALLER_FRAME())
                 .object;
  }
  return object != nullptr || next.get() == nullptr ? object : next.get()(bytes, rest...);
}

using Nothrow = void*(size_t, const nothrow_t&);
using AlignedNothrow = void*(size_t, align_val_t, const nothrow_t&);
constinit Next<Nothrow> next_nothrow("_ZnwmRKSt9nothrow_t");
constinit Next<Nothrow> next_array_nothrow("_ZnamRKSt9nothrow_t");
constinit Next<AlignedNothrow> next_aligned_nothrow("_ZnwmSt11align_val_tRKSt9nothrow_t");
constinit Next<AlignedNothrow> next_aligned_array_nothrow("_ZnamSt11align_val_tRKSt9nothrow_t");

OAKUM_NOINLINE void delete_slowly(void* object) {
  if (standing_aside.get() && heap::page_map::span_of(address_of(object)) == nullptr) {
    return as_bound_at_run_time(free)(object);
  }
  release_slowly(object);
}

}  // namespace
}  // namespace oakum::entry

using namespace oakum::entry;  // NOLINT(google-build-using-namespace)

OAKUM_EXPORT void* operator new(size_t bytes) {
  void* object = try_allocate(bytes);
  return OAKUM_LIKELY(object != nullptr) ? object : new_slowly(bytes);
}

OAKUM_EXPORT void* operator new(size_t bytes, align_val_t alignment) {
  void* object = try_allocate(bytes, static_cast<size_t>(alignment));
  return OAKUM_LIKELY(object != nullptr) ? object : new_aligned(bytes, alignment);
}

OAKUM_EXPORT void operator delete(void* object) noexcept { release<delete_slowly>(object); }
OAKUM_EXPORT void operator delete(void* object, align_val_t) noexcept {
  release<delete_slowly>(object);
}

OAKUM_EXPORT void* operator new[](size_t bytes) { return operator new(bytes); }
OAKUM_EXPORT void* operator new[](size_t bytes, align_val_t alignment) {
  return operator new(bytes, alignment);
}

OAKUM_EXPORT void* operator new(size_t bytes, const nothrow_t& tag) noexcept {
  return new_or_null(is_ours<size_t>(operator new), next_nothrow, 0, bytes, tag);
}
OAKUM_EXPORT void* operator new[](size_t bytes, const nothrow_t& tag) noexcept {
  const bool ours = is_ours<size_t>(operator new) && is_ours<size_t>(operator new[]);
  return new_or_null(ours, next_array_nothrow, 0, bytes, tag);
}
OAKUM_EXPORT void* operator new(size_t bytes, align_val_t alignment,
                                const nothrow_t& tag) noexcept {
  return new_or_null(is_ours<size_t, align_val_t>(operator new), next_aligned_nothrow,
                     static_cast<size_t>(alignment), bytes, alignment, tag);
}
OAKUM_EXPORT void* operator new[](size_t bytes, align_val_t alignment,
                                  const nothrow_t& tag) noexcept {
  const bool ours =
      is_ours<size_t, align_val_t>(operator new) && is_ours<size_t, align_val_t>(operator new[]);
  return new_or_null(ours, next_aligned_array_nothrow, static_cast<size_t>(alignment), bytes,
                     alignment, tag);
}

OAKUM_EXPORT void operator delete(void* object, size_t) noexcept { operator delete(object); }
OAKUM_EXPORT void operator delete[](void* object) noexcept { operator delete(object); }
OAKUM_EXPORT void operator delete[](void* object, size_t) noexcept { operator delete[](object); }
OAKUM_EXPORT void operator delete(void* object, const nothrow_t&) noexcept {
  operator delete(object);
}
OAKUM_EXPORT void operator delete[](void* object, const nothrow_t&) noexcept {
  operator delete[](object);
}
OAKUM_EXPORT void operator delete(void* object, size_t, align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
OAKUM_EXPORT void operator delete[](void* object, align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
OAKUM_EXPORT void operator delete[](void* object, size_t, align_val_t alignment) noexcept {
  operator delete[](object, alignment);
}
OAKUM_EXPORT void operator delete(void* object, align_val_t alignment, const nothrow_t&) noexcept {
  operator delete(object, alignment);
}
OAKUM_EXPORT void operator delete[](void* object, align_val_t alignment,
                                    const nothrow_t&) noexcept {
  operator delete[](object, alignment);
}
