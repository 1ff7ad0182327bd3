// The quarantine as the keeper sees it: it has marks made, releases what they find no pointer to,
// and gives up at a bound. See docs/quarantine.md. None of this does anything with it off.
#pragma once

#include "abi/segment.h"
#include "runtime/pressure.h"

namespace oakum::runtime::warden {

// For each new keeper, once it can enlist for scans.
void start(const Pressure& pressure);

// Each time that the keeper wakes, around its chance to start a scan. With `may_pause` false, only
// a program with one thread is marked.
void before_scans(bool may_pause);
void after_scans();

// After the scans' own figures are in.
void describe(abi::Totals& totals);

}  // namespace oakum::runtime::warden
