// Places in the spill file for adopted slices. A zone's slices lie in the file as they do in
// memory, so that the kernel joins their mappings. All of this is for the keeper.
#pragma once

#include "heap/size_classes.h"

namespace oakum::adoption {

constexpr size_t kZoneSlices = 256;
constexpr size_t kZoneBytes = kZoneSlices * heap::kSliceBytes;

// 0 is none.
using Place = uint32_t;

namespace places {

uint64_t file_offset(Place place);

// For a new keeper, which has another file.
void forget_all();

// Call it after seeing which pages are anonymous, and before take() or may_rewrite().
void look_for_relatives();
// Whether no forked relative can be reading the place.
bool may_rewrite(Place place);

// 0 if there is no memory for it. The caller gets its disk space.
Place take(uintptr_t slice);
// For one that never got any.
void put_back(Place place);
// Its disk space goes back once no relative reads it.
void release(Place place);
// Queues that. False if none is left waiting.
bool tidy();

}  // namespace places
}  // namespace oakum::adoption
