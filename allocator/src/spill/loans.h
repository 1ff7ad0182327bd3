// Lends the watched heap to a snapshot. For the keeper, or the work of its pauses.
//
// A fork does not copy what is mapped shared, and what is written while private can never spill. So
// for the length of a scan each shared run is moved aside, page tables and all, and mapped private
// in its place. Afterwards the pages that changed are copied into it, and it is moved back. Ageing
// leaves it alone meanwhile, and then finds every touch where it expects to.
#pragma once

#include "os/memory_gauges.h"
#include "spill/arena.h"

namespace oakum::loans {

// With every lock held: stops the ageing of all that has been handed out.
void begin();
// Then, with the program's threads still. False if some of it stayed shared.
bool lend();
// After a pause in which lend() or give_back() was cut short.
void recover();

size_t lent_bytes();
inline bool any() { return lent_bytes() != 0; }

// Once the marker has gone, while the program runs: does for some milliseconds all that give_back()
// would have to wait for the disk for. False if the rest cannot be given back.
bool prepare(const os::MemoryGauges& gauges);
// Then, with the threads still: gives back what was prepared, for about a millisecond. False as
// above.
bool give_back(const os::MemoryGauges& gauges);

// Makes what is lent private for good, as a fork would. Every lock is held.
void keep_private();
// The same for those of a range's slices alone. The caller tells their spans.
void keep_private(const arena::SpillRange& range, size_t first_slice, size_t end_slice);

// Once the marker has gone and nothing is lent: lets ageing go on.
void end();

}  // namespace oakum::loans
