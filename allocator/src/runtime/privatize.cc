#include "runtime/privatize.h"

#include "os/memory.h"
#include "runtime/disk.h"
#include "runtime/ledger.h"

namespace oakum::runtime {
namespace {

namespace arena = heap::arena;
using heap::kSliceBytes;

// Gathers neighbouring pages into one system call.
class Remapper {
 public:
  Remapper(const arena::Lane& lane, Ledger& ledger)
      : lane_(lane), ledger_(ledger), now_(os::monotonic_ms()) {}

  // Slices must come in rising order. One that fails to remap is still never unmapped again.
  void extend_private(size_t index, size_t pages) {
    SliceRecord& slice = ledger_.slices[index];
    if (pages <= slice.private_pages) return;
    const size_t from = index * kSliceBytes + slice.private_pages * os::page_bytes();
    if (from != end_) {
      finish();
      start_ = from;
    }
    end_ = index * kSliceBytes + pages * os::page_bytes();
    slice.private_pages = pages;
    policy::note_remapped(slice.age, now_);
    ledger_.revisit_soon(index);
  }

  bool finish() {
    if (end_ != start_) {
      ok_ &= disk::file().remap_private(lane_.start + start_, end_ - start_,
                                        lane_.file_offset + start_);
    }
    start_ = end_;
    return ok_;
  }

 private:
  const arena::Lane& lane_;
  Ledger& ledger_;
  policy::Instant now_;
  size_t start_ = 0;
  size_t end_ = 0;
  bool ok_ = true;
};

bool privatize_lane(const arena::Lane& lane, Ledger& ledger) {
  const size_t slice_pages = kSliceBytes / os::page_bytes();
  Remapper remapper(lane, ledger);
  for (size_t group = 0; group < ledger.group_count(); ++group) {
    if (ledger.groups[group].all_private) continue;
    ledger.groups[group].all_private = true;
    const size_t end = min((group + 1) * kGroupSlices, ledger.slice_count);
    for (size_t index = group * kGroupSlices; index < end; ++index) {
      const uintptr_t start = lane.start + index * kSliceBytes;
      heap::WatchedSpan* span = span_at(lane, index);
      const uintptr_t tail = span != nullptr ? span->pool->split_for_fork(span) : ~uintptr_t{0};
      const size_t pages = min(excess(tail, start), kSliceBytes) / os::page_bytes();
      remapper.extend_private(index, pages);
      ledger.groups[group].all_private &= pages == slice_pages;
    }
  }
  ledger.forked_slices = ledger.slice_count;
  return remapper.finish();
}

}  // namespace

bool privatize_for_fork() {
  bool ok = true;
  for (size_t index = 0; index < arena::lanes_used.get(); ++index) {
    const arena::Lane& lane = arena::lanes[index];
    if (lane.state.get() == arena::Lane::kInherited) continue;
    if (Ledger* ledger = catch_up(lane, os::monotonic_ms())) ok &= privatize_lane(lane, *ledger);
  }
  return ok;
}

void privatize_range(uintptr_t start, size_t bytes) {
  const arena::Lane* lane = arena::lane_containing(start, bytes);
  if (lane == nullptr || lane->state.get() == arena::Lane::kInherited) return;
  Remapper remapper(*lane, *catch_up(*lane, os::monotonic_ms()));
  const size_t end = heap::slices_for(start + bytes - lane->start);
  for (size_t index = (start - lane->start) / kSliceBytes; index < end; ++index) {
    remapper.extend_private(index, kSliceBytes / os::page_bytes());
    if (heap::WatchedSpan* span = span_at(*lane, index)) span->pool->mark_private(span);
  }
  remapper.finish();
}

}  // namespace oakum::runtime
