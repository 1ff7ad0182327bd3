// A library opened with RTLD_DEEPBIND allocates from glibc's own heap.
#include <dlfcn.h>
#include <malloc.h>
#include <string.h>

#include "support/leak.h"

using namespace test;

TEST(memory_from_libcs_malloc_can_be_measured_resized_and_freed) {
  void* library = dlopen("c_library.so", RTLD_NOW | RTLD_DEEPBIND);
  CHECK_THAT(library != nullptr, "%s", dlerror());
  auto* allocate = reinterpret_cast<void* (*)(size_t)>(dlsym(library, "plugin_allocate"));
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
