// As in an interpreter written in C that opens an extension written in C++.
#include <dlfcn.h>

#include "support/harness.h"

TEST(new_calls_its_handler_and_throws_when_the_runtime_is_loaded_late) {
  CHECK(dlopen("libstdc++.so.6", RTLD_NOW | RTLD_NOLOAD) == nullptr);
  void* library = dlopen("cxx_library.so", RTLD_NOW | RTLD_LOCAL);
  CHECK_THAT(library != nullptr, "%s", dlerror());
  auto* handler_calls_before_bad_alloc =
      reinterpret_cast<int (*)(size_t)>(dlsym(library, "handler_calls_before_bad_alloc"));
  CHECK(handler_calls_before_bad_alloc(100) == -1);
  CHECK(handler_calls_before_bad_alloc(SIZE_MAX / 4) == 3);
}
