#include "heap/page_map.h"

#include "heap/metadata.h"
#include "os/memory.h"

namespace oakum::heap::page_map {

os::Lock lock;
OAKUM_TABLE Published<Leaf*> leaves[kFanOut];
Published<bool> run_has_leaf[kFanOut / kLeavesInRun];

bool cover(uintptr_t start, size_t bytes) {
  const os::Guard guard(lock);
  for (size_t index = start >> 32; index <= (start + bytes - 1) >> 32; ++index) {
    if (index >= kFanOut) return false;
    if (leaves[index].get() != nullptr) continue;
    auto* leaf = static_cast<Leaf*>(metadata::allocate(sizeof(Leaf)));
    if (leaf == nullptr) return false;
    run_has_leaf[index / kLeavesInRun].set(true);
    leaves[index].set(leaf);
  }
  return true;
}

void forget(uintptr_t start, size_t slices) {
  while (slices != 0) {
    const Leaf* leaf = leaf_of(start);
    const size_t first = index_of(start);
    const size_t count = min(slices, kFanOut - first);
    os::drop_whole_pages(leaf->tags + first, leaf->tags + first + count);
    os::drop_whole_pages(leaf->spans + first, leaf->spans + first + count);
    start += count * kSliceBytes;
    slices -= count;
  }
}

}  // namespace oakum::heap::page_map
