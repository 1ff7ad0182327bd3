#include "spill/privatize.h"

#include <initializer_list>

#include "heap/marks.h"
#include "os/memory.h"
#include "service/service.h"
#include "spill/disk.h"
#include "spill/loans.h"
#include "spill/page_traits.h"
#include "spill/slice_table.h"

namespace oakum {
namespace {

using heap::kSliceBytes;

// Gathers neighbouring pages into one system call.
class Remapper {
 public:
  Remapper(const arena::SpillRange& range, SliceTable& table)
      : range_(range), table_(table), now_(os::monotonic_ms()) {}

  // Slices must come in rising order.
  void extend_private(size_t index, size_t pages) {
    const size_t already = table_.slices[index].private_pages.get();
    if (pages <= already) return;
    const size_t from = index * kSliceBytes + already * os::page_bytes();
    if (from != end_) {
      finish();
      start_ = from;
    }
    end_ = index * kSliceBytes + pages * os::page_bytes();
  }

  bool finish() {
    if (end_ == start_) return ok_;
    const bool remapped = disk::file().remap_private(range_.start + start_, end_ - start_,
                                                     range_.file_offset + start_);
    for (size_t index = start_ / kSliceBytes; index < heap::slices_for(end_); ++index) {
      if (!remapped) {
        table_.groups[index / kGroupSlices].all_private = false;  // so the next fork tries again
        continue;
      }
      const size_t bytes = min(end_ - index * kSliceBytes, kSliceBytes);
      table_.note_private(index, bytes / os::page_bytes(), now_);
    }
    start_ = end_;
    ok_ &= remapped;
    return ok_;
  }

 private:
  const arena::SpillRange& range_;
  SliceTable& table_;
  policy::Instant now_;
  size_t start_ = 0;
  size_t end_ = 0;
  bool ok_ = true;
};

bool privatize_range(const arena::SpillRange& range, SliceTable& table) {
  const size_t slice_pages = kSliceBytes / os::page_bytes();
  Remapper remapper(range, table);
  for (size_t group = 0; group < table.group_count(); ++group) {
    if (table.groups[group].all_private) continue;
    table.groups[group].all_private = true;
    const size_t end = min((group + 1) * kGroupSlices, table.slice_count);
    for (size_t index = group * kGroupSlices; index < end; ++index) {
      const uintptr_t start = range.start + index * kSliceBytes;
      heap::WatchedSpan* span = span_at(range, index);
      const uintptr_t tail = span != nullptr ? span->pool->split_for_fork(span) : ~uintptr_t{0};
      const size_t pages = min(excess(tail, start), kSliceBytes) / os::page_bytes();
      remapper.extend_private(index, pages);
      table.groups[group].all_private &= pages == slice_pages;
    }
  }
  table.forked_slices = table.slice_count;
  return remapper.finish();
}

struct Slices {
  const arena::SpillRange* range;
  size_t first;
  size_t end;
};

bool is_private(const Slices& slices) {
  const SliceTable* table = SliceTable::of(*slices.range);
  for (size_t index = slices.first; index < slices.end; ++index) {
    if (!is_wholly_private(*slices.range, table->slices[index])) return false;
  }
  return true;
}

void keep_private(const Slices& slices) {
  const arena::SpillRange& range = *slices.range;
  if (range.state.get() == arena::SpillRange::kInherited) return;
  loans::keep_private(range, slices.first, slices.end);
  privatize_slices(range, slices.first, slices.end);
}

// Any range that the program may call its own begins in a live slice, or in a pool's span.
void leave_alone(uintptr_t start, size_t bytes) {
  if (heap::marks::has(heap::Mark::kLive, start) || heap::page_map::span_of(start) != nullptr) {
    heap::marks::set(heap::Mark::kLeftAlone, start, bytes);
  }
}

}  // namespace

bool privatize_slices(const arena::SpillRange& range, size_t first, size_t end) {
  Remapper remapper(range, *catch_up(range, os::monotonic_ms()));
  for (size_t index = first; index < end; ++index) {
    remapper.extend_private(index, kSliceBytes / os::page_bytes());
    if (heap::WatchedSpan* span = span_at(range, index)) span->pool->mark_private(span);
  }
  return remapper.finish();
}

bool privatize_all() {
  loans::keep_private();
  bool ok = true;
  for (const arena::SpillRange& range : arena::used_ranges()) {
    if (range.state.get() == arena::SpillRange::kInherited) continue;
    if (SliceTable* table = catch_up(range, os::monotonic_ms()))
      ok &= privatize_range(range, *table);
  }
  return ok;
}

void write_protect_shared_slices() {
  for (const arena::SpillRange& range : arena::used_ranges()) {
    const SliceTable* table = SliceTable::of(range);
    for (size_t index = 0; table != nullptr && index < table->slice_count; ++index) {
      const size_t first = index;
      while (index < table->slice_count && !is_wholly_private(range, table->slices[index])) ++index;
      if (index == first) continue;
      os::call(SYS_mprotect, range.start + first * kSliceBytes, (index - first) * kSliceBytes,
               PROT_READ);
    }
  }
}

bool make_private(const void* start, size_t bytes) {
  leave_alone(address_of(start), bytes);
  Slices slices{arena::range_containing(address_of(start), bytes), 0, 0};
  if (bytes == 0 || slices.range == nullptr)
    return page_traits::are_kept_for(address_of(start), bytes);
  slices.first = (address_of(start) - slices.range->start) / kSliceBytes;
  slices.end = heap::slices_for(address_of(start) + bytes - slices.range->start);
  if (is_private(slices)) return true;
  if (!service::may_be_used()) return false;
  const os::Guard guard(service::lock);
  service::run_on_keeper([](void* wanted) { keep_private(*static_cast<Slices*>(wanted)); },
                         &slices);
  return is_private(slices);
}

}  // namespace oakum
