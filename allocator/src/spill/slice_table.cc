#include "spill/slice_table.h"

namespace oakum {

void retire_group(const arena::SpillRange& range, SliceTable& table, size_t group) {
  if (!os::replace_with_anonymous(range.start + group * kGroupBytes, kGroupBytes, PROT_NONE))
    return;
  GroupRecord& record = table.groups[group];
  record.retired = record.all_private = true;
  record.has_detached = false;
  // A page of records serves several groups.
  size_t first = group;
  size_t end = group + 1;
  while (first != 0 && table.groups[first - 1].retired) --first;
  while (end != table.group_count() && table.groups[end].retired) ++end;
  os::drop_whole_pages(table.slices + first * kGroupSlices, table.slices + end * kGroupSlices);
  heap::page_map::forget(range.start + first * kGroupBytes, (end - first) * kGroupSlices);
}

SliceTable* catch_up(const arena::SpillRange& range, policy::Instant now) {
  SliceTable* table = SliceTable::of(range);
  if (table == nullptr) return nullptr;
  const size_t count = range.frontier.load(kAcquire) / heap::kSliceBytes;
  for (; table->slice_count < count; ++table->slice_count) {
    const size_t index = table->slice_count;
    SliceRecord& slice = table->slices[index];
    slice.age.since = now;
    // Until the kernel is asked, assume the worst.
    slice.resident_pages = slice.cache_pages = heap::kSliceBytes / os::page_bytes();
    table->cache_pages += slice.cache_pages;
    table->groups[index / kGroupSlices].all_private = false;
    table->revisit_soon(index);
  }
  return table;
}

}  // namespace oakum
