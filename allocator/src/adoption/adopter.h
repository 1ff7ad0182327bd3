// adoption/ takes any cold page of a process that is over its target out of RAM, wherever it was
// born. See docs/architecture.md.
#pragma once

#include "service/feature.h"

namespace oakum::adoption {

extern const Feature feature;

// For the program's threads, once the heap has grown. Holds back one that would otherwise be
// killed before its cold pages have left, for at most 10 ms a slice, and 200 in all.
void keep_pace(size_t slices);
// The same for a thread that is about to copy this much into new pages, where nothing could hold it
// back. It waits, for at most 10 s, only if the copy would not fit under the limit.
void make_room_for_copy(size_t bytes);

// For the program's threads, with no lock held: moves the pages of a large object, of which some
// are adopted, to the start of an object that is no smaller and has a mapping of its own. The old
// addresses stay mapped. False if it has to be copied after all.
bool move_pages(const heap::Span* from, const heap::Span* to);

}  // namespace oakum::adoption
