// Allocates with whichever malloc the loader binds it to.
#include <malloc.h>
#include <stdlib.h>

extern "C" void* plugin_allocate(size_t bytes) { return malloc(bytes); }
extern "C" void* plugin_resize(void* object, size_t bytes) { return realloc(object, bytes); }
extern "C" size_t plugin_measure(void* object) { return malloc_usable_size(object); }
extern "C" void plugin_release(void* object) { free(object); }

namespace {

template <int kDepth>
__attribute__((noinline)) void* allocate_below(size_t bytes) {
  void* object = nullptr;
  if constexpr (kDepth == 0) {
    object = malloc(bytes);
  } else {
    object = allocate_below<kDepth - 1>(bytes);
  }
  asm volatile("" ::: "memory");  // no tail call
  return object;
}

}  // namespace

extern "C" void* plugin_allocate_deeply(size_t bytes) { return allocate_below<16>(bytes); }
