// plugins/ are shared libraries for the behaviour tests. Each depends only on system libraries.
//
// This one's constructor runs before the allocator's, and its destructor after everything else.
#include <stdlib.h>
#include <string.h>

namespace {

constexpr size_t kObjectBytes = 1000;

void* objects[10'000];

__attribute__((constructor)) void allocate_early() {
  for (void*& object : objects) object = memset(calloc(1, kObjectBytes), 'x', kObjectBytes);
}

__attribute__((destructor)) void allocate_late() {
  for (void* object : objects) {
    auto* grown = static_cast<char*>(realloc(object, 2 * kObjectBytes));
    if (grown == nullptr || grown[kObjectBytes - 1] != 'x') abort();
    free(grown);
  }
}

}  // namespace

extern "C" void* object_from_constructor() { return objects[0]; }
