// A few bits for each slice, by which the program's threads and the keeper share its mapping.
//
// No lock is needed. A thread changes one mark and then reads another, and a pause stops it between
// two instructions. So either the pause sees the first, or the thread sees what the pause did.
#pragma once

#include "heap/page_map.h"

namespace oakum::heap {

enum class Mark : uint8_t {
  kLive,       // in use and private, so that a pause may put other pages with the same bytes there
  kLeftAlone,  // the program has made a memory call on it, so it must stay as it is mapped
  kAdopted,    // it maps the spill file, so MADV_DONTNEED would not zero it
  kAbandoned,  // freed while adopted; the keeper has yet to make it anonymous again
  kOutOfRam,   // as the keeper last saw it
  kReadAhead,  // a reader is expected, so it is not aged
  kPassed,     // by that reader, and paged out again: a touch that the kernel may no longer show
};

namespace marks {

constexpr size_t kWordBytes = 64 * kSliceBytes;

// For the 64 slices around an address.
inline uint64_t word(Mark mark, uintptr_t address) {
  const page_map::Leaf* leaf = page_map::leaf_of(address);
  if (leaf == nullptr) return 0;
  return leaf->marks[page_map::index_of(address) / 64][static_cast<size_t>(mark)].load();
}

inline bool has(Mark mark, uintptr_t address) {
  return (word(mark, address) >> page_map::index_of(address) % 64 & 1) != 0;
}

// These take every slice that the range touches, as far as the page map covers them.
bool any(Mark mark, uintptr_t start, size_t bytes);
void set(Mark mark, uintptr_t start, size_t bytes);
void clear(Mark mark, uintptr_t start, size_t bytes);

// Before slices are unmapped, discarded or reused. True if one of them still maps the spill file.
bool end_use(uintptr_t start, size_t bytes);

// The first word at or after `from` in which one of the two is set; 0 if there is none.
uintptr_t next_word(uintptr_t from, Mark one, Mark other);

}  // namespace marks
}  // namespace oakum::heap
