// CPython: its frames, read from its structures, and its small objects, served by malloc.
#pragma once

namespace oakum::runtimes {

bool attach_python();

}  // namespace oakum::runtimes
