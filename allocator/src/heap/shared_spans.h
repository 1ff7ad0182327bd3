// Where small spans are born and die, and where they wait when no thread holds them.
#pragma once

#include "heap/sieve.h"
#include "os/lock.h"

namespace oakum::heap::shared_spans {

extern os::Lock lock;

// A span with no home, or null. `fresh` tells whether it grew the process. One that `will_fill`
// has a single slice, and is put in RAM at once.
SmallSpan* create(SizeClass size_class, SpanKind kind, bool will_fill, bool& fresh);
void destroy(SmallSpan* span);

// The caller must be the span's holder.
void give(SmallSpan* span);
SmallSpan* take(SizeClass size_class);

// Destroys waiting spans that have emptied; a bounded number a call.
void destroy_emptied();

// Passes some of the waiting spans through the sieve. True once it has seen them all.
bool sift(SizeClass size_class, Sieve& sieve);

// Slots in the destroyed spans that had been carved.
int64_t destroyed_slots(SizeClass size_class);

}  // namespace oakum::heap::shared_spans
