#include "runtime/privatize.h"

#include "os/memory.h"
#include "runtime/cold_span.h"
#include "runtime/disk.h"
#include "runtime/ledger.h"
#include "runtime/loans.h"
#include "runtime/service.h"

namespace oakum::runtime {
namespace {

namespace arena = heap::arena;
using heap::kSliceBytes;

// Gathers neighbouring pages into one system call.
class Remapper {
 public:
  Remapper(const arena::Lane& lane, Ledger& ledger)
      : lane_(lane), ledger_(ledger), now_(os::monotonic_ms()) {}

  // Slices must come in rising order.
  void extend_private(size_t index, size_t pages) {
    const size_t already = ledger_.slices[index].private_pages.get();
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
    const bool remapped =
        disk::file().remap_private(lane_.start + start_, end_ - start_, lane_.file_offset + start_);
    for (size_t index = start_ / kSliceBytes; index < heap::slices_for(end_); ++index) {
      if (!remapped) {
        ledger_.groups[index / kGroupSlices].all_private = false;  // so the next fork tries again
        continue;
      }
      SliceRecord& slice = ledger_.slices[index];
      slice.private_pages.set(min(end_ - index * kSliceBytes, kSliceBytes) / os::page_bytes());
      policy::note_remapped(slice.age, now_);
      ledger_.revisit_soon(index);
    }
    start_ = end_;
    ok_ &= remapped;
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

struct Range {
  const arena::Lane* lane;
  size_t first;
  size_t end;
};

bool is_private(const Range& range) {
  const Ledger* ledger = Ledger::of(*range.lane);
  for (size_t index = range.first; index < range.end; ++index) {
    if (!is_wholly_private(*range.lane, ledger->slices[index])) return false;
  }
  return true;
}

void privatize_range(const Range& range) {
  const arena::Lane& lane = *range.lane;
  if (lane.state.get() == arena::Lane::kInherited) return;
  loans::keep_private(lane, range.first, range.end);
  Remapper remapper(lane, *catch_up(lane, os::monotonic_ms()));
  for (size_t index = range.first; index < range.end; ++index) {
    remapper.extend_private(index, kSliceBytes / os::page_bytes());
    if (heap::WatchedSpan* span = span_at(lane, index)) span->pool->mark_private(span);
  }
  remapper.finish();
}

}  // namespace

bool privatize_for_fork() {
  loans::keep_private();
  bool ok = true;
  for (size_t index = 0; index < arena::lanes_used.get(); ++index) {
    const arena::Lane& lane = arena::lanes[index];
    if (lane.state.get() == arena::Lane::kInherited) continue;
    if (Ledger* ledger = catch_up(lane, os::monotonic_ms())) ok &= privatize_lane(lane, *ledger);
  }
  return ok;
}

void write_protect_shared_slices() {
  for (size_t lane_index = 0; lane_index < arena::lanes_used.get(); ++lane_index) {
    const arena::Lane& lane = arena::lanes[lane_index];
    const Ledger* ledger = Ledger::of(lane);
    for (size_t index = 0; ledger != nullptr && index < ledger->slice_count; ++index) {
      const size_t first = index;
      while (index < ledger->slice_count && !is_wholly_private(lane, ledger->slices[index]))
        ++index;
      if (index == first) continue;
      os::call(SYS_mprotect, lane.start + first * kSliceBytes, (index - first) * kSliceBytes,
               PROT_READ);
    }
  }
}

bool make_private(const void* start, size_t bytes) {
  leave_alone(start, bytes);
  Range range{arena::lane_containing(address_of(start), bytes), 0, 0};
  if (bytes == 0 || range.lane == nullptr) return false;
  range.first = (address_of(start) - range.lane->start) / kSliceBytes;
  range.end = heap::slices_for(address_of(start) + bytes - range.lane->start);
  if (is_private(range)) return true;
  if (os::locks_entered != 0 || !service::is_own_process()) return false;
  const os::Guard guard(service::lock);
  if (service::running()) {
    service::post([](void* wanted) { privatize_range(*static_cast<Range*>(wanted)); }, &range);
    service::wait_for_task();
  }
  return is_private(range);
}

}  // namespace oakum::runtime
