// Reads V8's stack and objects directly, by the offsets that it exports for debuggers.
#pragma once

#include "runtimes/memory.h"
#include "runtimes/runtime.h"

namespace oakum::runtimes::v8 {

// The calling thread's, as its event loop last saw it. It may have ended since.
extern OAKUM_THREAD_LOCAL uintptr_t this_isolate;

// False if this build lacks an offset, or compresses its pointers.
bool load_layout();
const os::Image& image();

// For a call from a script. Until this has succeeded, no thread has lines.
bool start_walking(uintptr_t isolate);

// Empty for anything but a flat string. It lasts until the script goes on.
Name text_of(Memory& memory, uintptr_t string);

SourceLine line_of(Name function, Name file, uint32_t line);

}  // namespace oakum::runtimes::v8
