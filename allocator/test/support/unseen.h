// System calls that the library can neither interpose nor find in the program's code, like those of
// code that is generated at run time. Only for glibc.
#pragma once

#include <dlfcn.h>

namespace test {

// As syscall(), with zeroes for the arguments that are left out.
template <typename... Arguments>
long unseen_call(long number, Arguments... arguments) {
  static void* const function = dlsym(dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD), "syscall");
  return reinterpret_cast<long (*)(long, ...)>(function)(number, arguments..., 0L, 0L, 0L, 0L, 0L);
}

}  // namespace test
