// Addresses for sampled objects. They lie below most programs' large mappings, and small ones below
// large ones, because /proc/self/smaps can only be read from the bottom up.
#pragma once

#include "os/memory.h"

namespace oakum {

// One sampled object's mapping. It has a spare page at each end, so that a program which gets away
// with reading just outside its objects still does.
struct Cell {
  uintptr_t start;  // of the object, at a slice; 0 for no cell
  size_t bytes;     // whole slices

  uintptr_t low() const { return start - os::page_bytes(); }
  uintptr_t high() const { return start + bytes + os::page_bytes(); }
};

namespace sample_zone {

bool exists();
uintptr_t lowest();
bool contains(uintptr_t address);

// These two need sites::lock. The page map tags a cell as freed until it is given an object.
// No cell if there is no room. It will not start at `avoid`.
Cell map(size_t bytes, uintptr_t avoid);
// Makes a cell as good as new, whatever the program did to it; or else unmaps it.
bool renew(const Cell& cell);

void unmap(const Cell& cell);
// Gives up all but the first `bytes`, which are whole slices. False if the kernel would not.
bool shorten(const Cell& cell, size_t bytes);
// Leaves an ordinary huge object's mapping.
void trim(const Cell& cell);

}  // namespace sample_zone
}  // namespace oakum
