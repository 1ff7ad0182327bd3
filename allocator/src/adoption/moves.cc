#include "adoption/moves.h"

#include "adoption/zones.h"
#include "heap/marks.h"
#include "os/remap.h"
#include "spill/page_traits.h"

namespace oakum::adoption {
namespace {

using heap::kSliceBytes;
using heap::Mark;

// Without a record its place is never given back, which is safe.
void move_record(uintptr_t from, uintptr_t to) {
  Slice* old = zones::slice_at(from);
  if (old == nullptr) return;
  if (zones::find_or_add(to) != nullptr) {
    zones::forget(*zones::slice_at(to));
    *zones::slice_at(to) = *old;
  }
  *old = {};
}

}  // namespace

// No pause can come meanwhile: this is the keeper, or there is none.
void move_slices(const heap::Span& from, const heap::Span& to, bool has_records) {
  size_t moved = 0;
  size_t done = 0;
  const bool is_vacant = !heap::marks::any(Mark::kAdopted, to.start, to.bytes());
  // The kernel moves one mapping at a time, so each is found by halving.
  for (size_t step = from.bytes(); is_vacant && step != 0 && done == moved;) {
    const os::Moved outcome = os::move_and_leave(from.start + done, step, to.start + done, step);
    if (outcome == os::Moved::kNothing) {
      step = round_down(step / 2, os::page_bytes());
      continue;
    }
    done += step;
    if (outcome == os::Moved::kMapping) moved = done;
    step = from.bytes() - done;
  }
  __builtin_memcpy(pointer_to(to.start + done), pointer_to(from.start + done),
                   excess(from.slot_bytes, done));
  for (size_t offset = 0; offset < moved; offset += kSliceBytes) {
    if (!heap::marks::has(Mark::kAdopted, from.start + offset)) continue;
    page_traits::forget(to.start + offset, kSliceBytes);
    heap::marks::set(Mark::kAdopted, to.start + offset, kSliceBytes);
    if (!has_records) continue;
    move_record(from.start + offset, to.start + offset);
    if (Slice* slice = zones::slice_at(to.start + offset)) {
      slice->is_in_doubt |= moved - offset < kSliceBytes;
    }
  }
}

}  // namespace oakum::adoption
