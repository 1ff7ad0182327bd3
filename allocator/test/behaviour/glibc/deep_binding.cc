// Lookups that find libc before the preloaded library.
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "support/leak.h"

using namespace test;

namespace {

template <typename Function>
Function* function_in(void* library, const char* name, Function*) {
  CHECK_THAT(library != nullptr, "%s", dlerror());
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// Only the program's own search path has it, so this fails if the loader takes us for its caller.
void check_deeply_bound_library(void* (*open_library)(const char*, int), int flags) {
  void* early = strdup("from before the library was opened");
  void* library = open_library("c_library.so", flags | RTLD_DEEPBIND);
  auto* resize = function_in(library, "plugin_resize", realloc);
  auto* release = function_in(library, "plugin_release", free);
  auto* measure = function_in(library, "plugin_measure", malloc_usable_size);
  release(early);
  grow_heap();
  for (size_t bytes = 24; bytes < 64 * kMiB; bytes *= 3) {
    void* object = memset(malloc(bytes), 7, bytes);
    CHECK(measure(object) == malloc_usable_size(object));
    object = resize(object, 2 * bytes);
    CHECK(object != nullptr && is_filled_with(object, bytes, 7));
    release(object);
  }
  // glibc would give 24.
  CHECK(malloc_usable_size(function_in(library, "plugin_allocate", malloc)(24)) == 32);
}

}  // namespace

TEST(a_deeply_bound_library_measures_resizes_and_frees_our_objects) {
  check_deeply_bound_library(dlopen, RTLD_NOW);
}

TEST(so_does_one_that_binds_lazily_and_comes_by_dlmopen) {
  check_deeply_bound_library(
      [](const char* path, int flags) { return dlmopen(LM_ID_BASE, path, flags); }, RTLD_LAZY);
}

TEST(the_free_in_libcs_handle_takes_our_objects) {
  void* libc = dlopen("libc.so.6", RTLD_NOW);
  function_in(libc, "free", free)(function_in(libc, "strdup", strdup)("as ctypes does"));
}

TEST(memory_from_libcs_own_malloc_can_be_measured_resized_and_freed) {
  auto* allocate = function_in(dlopen("libc.so.6", RTLD_NOW), "__libc_malloc", malloc);
  grow_heap();
  for (size_t bytes = 24; bytes < 4 * kMiB; bytes *= 3) {
    void* object = memset(allocate(bytes), 7, bytes);
    CHECK(malloc_usable_size(object) >= bytes);
    object = realloc(object, 2 * bytes);
    CHECK(object != nullptr && is_filled_with(object, bytes, 7));
    free(object);
  }
  // No size class of ours is this small, and glibc hands the last freed chunk out next.
  void* object = allocate(24);
  CHECK(malloc_usable_size(object) == 24);
  const uintptr_t address = address_of(object);
  free(object);
  CHECK(address_of(allocate(24)) == address);
}
