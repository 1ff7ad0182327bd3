// Moves mappings over others, so that no byte is lost if the kernel fails.
#pragma once

#include "os/memory.h"

namespace oakum::os {

// Puts a mapping of at most a slice in place of another, in one step. False if both are as before.
bool move_over(uintptr_t source, uintptr_t target, size_t bytes);

// Moves one mapping over the start of another, which it grows to fill. The old addresses stay
// mapped, and empty. If the kernel gives up half-way, the bytes are copied.
enum class Moved : uint8_t { kNothing, kMapping, kBytes };
Moved move_and_leave(uintptr_t source, size_t bytes, uintptr_t target, size_t target_bytes);

// For a shared mapping of a file: unmaps its pages as MADV_DONTNEED does, and also frees the page
// tables that lie wholly inside it. `vacant` is a likely free address, aligned as `start` is.
void drop_page_tables(uintptr_t start, size_t bytes, uintptr_t vacant);

}  // namespace oakum::os
