// Finds the span of any address, and tells our pointers from another allocator's.
#pragma once

#include "heap/span.h"
#include "os/lock.h"

namespace oakum {
struct PageTraits;
}

namespace oakum::heap::page_map {

// A thread-owned slice's tag is its heap's id above its scaled size class, so that free() learns
// both from one load. Heap ids start at 1, which leaves the low values for those below.
using Tag = uint32_t;
constexpr Tag kClassScale = 4;
constexpr Tag kClassBits = 9;
static_assert(kClassCount * kClassScale <= 1 << kClassBits);
constexpr Tag kUnowned = 0;
constexpr Tag kFreed = 1;     // ours, but holding no object
constexpr Tag kUnmapped = 2;  // was ours, and may be anyone's by now

// Whichever thread owns the slice. kLargeClass if none does.
constexpr SizeClass class_in(Tag tag) { return tag % (1 << kClassBits) / kClassScale; }
static_assert(class_in(kUnmapped) == kLargeClass);

constexpr size_t kFanOut = 1 << 16;

struct Leaf {
  // Relaxed: whoever frees a pointer has synchronised with whoever allocated it, and a stale owner
  // in a tag only decides which thread's cache the object passes through.
  Published<Tag> tags[kFanOut];
  std::atomic<Span*> spans[kFanOut];  // release and acquire publish the span's fields to the keeper
  std::atomic<uint64_t> marks[kFanOut / 64][8];  // see marks.h
  std::atomic<PageTraits*> traits;               // one for each page, once any has some
};

extern os::Lock lock;
extern Published<Leaf*> leaves[kFanOut];  // a new leaf is all zeroes, so it needs no ordering
// Whether a run of them has any, so that a search can skip it.
constexpr size_t kLeavesInRun = 256;
extern Published<bool> run_has_leaf[kFanOut / kLeavesInRun];

OAKUM_INLINE Leaf* leaf_of(uintptr_t address) { return leaves[(address >> 32) % kFanOut].get(); }
OAKUM_INLINE size_t index_of(uintptr_t address) {
  return static_cast<uint32_t>(address) >> kSliceShift;
}

OAKUM_INLINE Tag tag_of(uintptr_t address) {
  const Leaf* leaf = leaf_of(address);
  return OAKUM_LIKELY(leaf != nullptr) ? leaf->tags[index_of(address)].get() : kUnowned;
}

OAKUM_INLINE Span* span_of(uintptr_t address) {
  const Leaf* leaf = leaf_of(address);
  return leaf != nullptr ? leaf->spans[index_of(address)].load(kAcquire) : nullptr;
}

// Must succeed for a range before assign() is used on it.
bool cover(uintptr_t start, size_t bytes);

// Gives back the pages that hold only these slices' entries, which then are kUnowned.
void forget(uintptr_t start, size_t slices);

inline void assign(uintptr_t start, size_t slices, Span* span, Tag tag) {
  for (uintptr_t address = start; slices != 0; --slices, address += kSliceBytes) {
    Leaf* leaf = leaf_of(address);
    leaf->tags[index_of(address)].set(tag);
    leaf->spans[index_of(address)].store(span, kRelease);
  }
}

}  // namespace oakum::heap::page_map
