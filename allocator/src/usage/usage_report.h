// Writes the usage log out, in the format of abi/usage.h. For the keeper. Some sections come from
// the publisher's latest snapshot.
#pragma once

#include "stats/publisher.h"

namespace oakum::usage_report {

// For each new keeper, whose segment is new too.
void reset();

// Does nothing if it is too soon.
void publish(Millis now, const Publisher& publisher);

// For a process that is ending. Returns 0 or an errno; ENOTSUP if usage was not watched.
int save(const Path& path, const Publisher& publisher);

}  // namespace oakum::usage_report
