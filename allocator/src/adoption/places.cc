#include "adoption/places.h"

#include "heap/metadata.h"
#include "spill/arena.h"
#include "spill/disk.h"
#include "spill/fork_watch.h"

namespace oakum::adoption::places {
namespace {

constexpr size_t kMaxExtents = 32768;

// A stretch of the file that mirrors one zone. A zone gets another only while a relative reads what
// it had at some place.
struct Extent {
  uintptr_t zone;
  uint32_t taken;
  uint32_t released;
  uint32_t serials[kZoneSlices];      // 0 where it is vacant
  uint32_t released_at[kZoneSlices];  // the serial then, or 0
};

struct Table {
  os::ForkWatch forks;
  uint32_t serial;  // of the places that are taken next
  uint32_t newest_inherited;
  size_t released;
  size_t count;
  Extent extents[kMaxExtents];
};

Table* table;

// Extent 0 is not used.
Extent& extent_of(Place place) { return table->extents[place / kZoneSlices]; }

Extent* find_extent(uintptr_t zone, size_t slot) {
  Extent* unused = nullptr;
  for (size_t index = 1; index <= table->count; ++index) {
    Extent& extent = table->extents[index];
    if (extent.zone == zone && extent.serials[slot] == 0) return &extent;
    if (extent.taken == 0 && unused == nullptr) unused = &extent;
  }
  if (unused == nullptr && table->count + 1 < kMaxExtents) unused = &table->extents[++table->count];
  if (unused != nullptr) unused->zone = zone;
  return unused;
}

}  // namespace

uint64_t file_offset(Place place) {
  return arena::kEndOffset + uint64_t{place} * heap::kSliceBytes;
}

void forget_all() {
  if (table != nullptr) heap::metadata::destroy(table);
  table = nullptr;
}

void look_for_relatives() {
  if (table == nullptr) table = static_cast<Table*>(heap::metadata::allocate(sizeof(Table)));
  if (table != nullptr) table->newest_inherited = table->forks.newest_inherited(table->serial++);
}

bool may_rewrite(Place place) {
  return place != 0 && extent_of(place).serials[place % kZoneSlices] > table->newest_inherited;
}

Place take(uintptr_t slice) {
  const size_t slot = slice % kZoneBytes / heap::kSliceBytes;
  Extent* extent = table != nullptr ? find_extent(round_down(slice, kZoneBytes), slot) : nullptr;
  if (extent == nullptr) return 0;
  ++extent->taken;
  extent->serials[slot] = table->serial;
  return (extent - table->extents) * kZoneSlices + slot;
}

void put_back(Place place) {
  --extent_of(place).taken;
  extent_of(place).serials[place % kZoneSlices] = 0;
}

void release(Place place) {
  extent_of(place).released_at[place % kZoneSlices] = table->serial;
  ++extent_of(place).released;
  ++table->released;
}

// The disk thread takes jobs in order, so a place may be taken again as soon as its hole is queued.
bool tidy() {
  if (table == nullptr || table->released == 0) return false;
  look_for_relatives();
  for (size_t index = 1; index <= table->count; ++index) {
    Extent& extent = table->extents[index];
    for (size_t slot = 0; extent.released != 0 && slot < kZoneSlices; ++slot) {
      const Place place = index * kZoneSlices + slot;
      uint32_t& released_at = extent.released_at[slot];
      if (released_at == 0 || table->forks.may_be_inherited(extent.serials[slot], released_at))
        continue;
      if (disk::queue_room() == 0) return true;
      disk::queue({disk::Job::kPunch, file_offset(place), file_offset(place), heap::kSliceBytes});
      released_at = 0;
      --extent.released;
      --table->released;
      put_back(place);
    }
  }
  return table->released != 0;
}

}  // namespace oakum::adoption::places
