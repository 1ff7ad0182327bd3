#include "heap/page_map.h"

#include "heap/metadata.h"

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

}  // namespace oakum::heap::page_map
