// operator new and delete, so that a site begins in the program and not in the C++ library. Every
// other form goes through the basic ones, which a program may have replaced.
#include <stdlib.h>

#include <new>

#include "entry/exports.h"
#include "os/report.h"

namespace oakum::exact {
namespace {

using std::align_val_t;
using std::nothrow_t;

// By whichever malloc the program uses. A site leaves our frames out.
void* take_memory(size_t bytes) { return entry::as_bound_at_run_time(malloc)(bytes); }

void* take_memory(size_t bytes, align_val_t alignment) {
  const size_t boundary = max(static_cast<size_t>(alignment), sizeof(void*));
  void* object = nullptr;
  return entry::as_bound_at_run_time(posix_memalign)(&object, boundary, bytes) == 0 ? object
                                                                                    : nullptr;
}

// Only the C++ library's own operator can run the new-handler, throw and catch.
template <typename... Arguments>
void* call_library(const char* name, Arguments... arguments) {
  void* function = os::find_next_function(name);
  if (function == nullptr) os::die("out of memory, and no C++ runtime to throw bad_alloc");
  return reinterpret_cast<void* (*)(Arguments...)>(function)(arguments...);
}

template <typename... Arguments>
bool is_ours(void* (*basic)(Arguments...)) {
  return os::is_our_code(reinterpret_cast<uintptr_t>(entry::as_bound_at_run_time(basic)));
}

// `name` is that of the library's operator, which a program that links it statically does not have.
template <typename... Alignment>
void* new_or_null(const char* name, void* (*basic)(size_t, Alignment...), size_t bytes,
                  const nothrow_t& tag, Alignment... alignment) {
  const bool ours = is_ours(basic) && is_ours<size_t, Alignment...>(operator new);
  void* object = ours ? take_memory(bytes, alignment...) : nullptr;
  if (object != nullptr) return object;
  if (os::find_next_function(name) != nullptr) return call_library(name, bytes, alignment..., &tag);
  return ours ? nullptr : basic(bytes, alignment...);
}

}  // namespace
}  // namespace oakum::exact

using namespace oakum;         // NOLINT(google-build-using-namespace)
using namespace oakum::exact;  // NOLINT(google-build-using-namespace)

OAKUM_EXPORT void* operator new(size_t bytes) {
  void* object = take_memory(bytes);
  return object != nullptr ? object : call_library("_Znwm", bytes);
}

OAKUM_EXPORT void* operator new(size_t bytes, align_val_t alignment) {
  void* object = take_memory(bytes, alignment);
  return object != nullptr ? object : call_library("_ZnwmSt11align_val_t", bytes, alignment);
}

OAKUM_EXPORT void* operator new[](size_t bytes) { return operator new(bytes); }
OAKUM_EXPORT void* operator new[](size_t bytes, align_val_t alignment) {
  return operator new(bytes, alignment);
}

OAKUM_EXPORT void* operator new(size_t bytes, const nothrow_t& tag) noexcept {
  return new_or_null<>("_ZnwmRKSt9nothrow_t", operator new, bytes, tag);
}
OAKUM_EXPORT void* operator new[](size_t bytes, const nothrow_t& tag) noexcept {
  return new_or_null<>("_ZnamRKSt9nothrow_t", operator new[], bytes, tag);
}
OAKUM_EXPORT void* operator new(size_t bytes, align_val_t alignment,
                                const nothrow_t& tag) noexcept {
  return new_or_null<align_val_t>("_ZnwmSt11align_val_tRKSt9nothrow_t", operator new, bytes, tag,
                                  alignment);
}
OAKUM_EXPORT void* operator new[](size_t bytes, align_val_t alignment,
                                  const nothrow_t& tag) noexcept {
  return new_or_null<align_val_t>("_ZnamSt11align_val_tRKSt9nothrow_t", operator new[], bytes, tag,
                                  alignment);
}

OAKUM_EXPORT void operator delete(void* object) noexcept {
  entry::as_bound_at_run_time(free)(object);
}
OAKUM_EXPORT void operator delete(void* object, align_val_t) noexcept {
  entry::as_bound_at_run_time(free)(object);
}
OAKUM_EXPORT void operator delete(void* object, size_t) noexcept { operator delete(object); }
OAKUM_EXPORT void operator delete[](void* object) noexcept { operator delete(object); }
OAKUM_EXPORT void operator delete[](void* object, size_t) noexcept { operator delete[](object); }
OAKUM_EXPORT void operator delete(void* object, size_t, align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
OAKUM_EXPORT void operator delete[](void* object, align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
OAKUM_EXPORT void operator delete[](void* object, size_t, align_val_t alignment) noexcept {
  operator delete[](object, alignment);
}
