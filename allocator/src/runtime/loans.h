// Lends the watched heap to a snapshot. For the keeper, or the work of its pauses.
//
// A fork does not copy what is mapped shared, and what is written while private can never spill. So
// for the length of a scan each shared run is moved aside, page tables and all, and mapped private
// in its place. Afterwards the pages that changed are copied into it, and it is moved back. Ageing
// leaves it alone meanwhile, and then finds every touch where it expects to.
#pragma once

#include "os/memory_gauges.h"

namespace oakum::runtime::loans {

// With every lock held: stops the ageing of all that has been handed out.
void begin();
// Then, with the program's threads still. False if some of it stayed shared.
bool lend();
// After a pause in which lend() or give_back() was cut short.
void recover();

bool any();

// With the threads still, once the marker has gone. It works for about a millisecond. False if the
// rest cannot be given back.
bool give_back(const os::MemoryGauges& gauges);

// Makes what is lent private for good, as a fork would. Every lock is held.
void keep_private();

// Once the marker has gone and nothing is lent: lets ageing go on.
void end();

}  // namespace oakum::runtime::loans
