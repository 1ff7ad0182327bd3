// CPython: its frames, read from its structures, and its small objects, served by malloc.
#pragma once

#include <stdint.h>

namespace oakum::runtimes {

bool attach_python();

// From 3.12, os.fork() warns if the kernel counts several threads. True if `caller` is opening
// `path` for that count, and only our threads would raise it. Python then counts its own instead.
bool hides_threads_from_python(const char* path, uintptr_t caller);

}  // namespace oakum::runtimes
