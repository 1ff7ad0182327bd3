#include "os/remap.h"

#include "os/report.h"

namespace oakum::os {

// The kernel unmaps the target first. If it then runs short of memory, the source is the only copy.
bool move_over(uintptr_t source, uintptr_t target, size_t bytes) {
  uint8_t resident[64 * kKiB / kSmallestPageBytes];
  while (failed(call(SYS_mremap, source, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, target))) {
    if (call(SYS_mincore, target, bytes, resident) != -ENOMEM) return false;
  }
  return true;
}

// In two steps, because the kernel cannot both grow a mapping and keep its old place, and because
// it unmaps the target before it looks at the source. In between, a mark takes the pages for a
// mapping of the program's own.
Moved move_and_leave(uintptr_t source, size_t bytes, uintptr_t target, size_t target_bytes) {
  const long aside = call(SYS_mremap, source, bytes, bytes, MREMAP_MAYMOVE | kRemapAndLeave, 0);
  if (failed(aside)) return Moved::kNothing;
  if (!failed(
          call(SYS_mremap, aside, bytes, target_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, target))) {
    return Moved::kMapping;
  }
  // The failure may have left the target unmapped.
  if (!is_readable(target) && !restore_anonymous(target, target_bytes)) {
    die("realloc(): the kernel lost a mapping");
  }
  __builtin_memcpy(pointer_to(target), pointer_to(aside), bytes);
  unmap(aside, bytes);
  return Moved::kBytes;
}

// The kernel moves whole tables, and leaves the mapping as it was. Mapping the file anew would free
// them too, but leaves a hole if it fails.
void drop_page_tables(uintptr_t start, size_t bytes, uintptr_t vacant) {
  const long aside = call(SYS_mremap, start, bytes, bytes, MREMAP_MAYMOVE | kRemapAndLeave, vacant);
  if (!failed(aside)) unmap(aside, bytes);
}

}  // namespace oakum::os
