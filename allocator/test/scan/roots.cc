// Wherever the only pointer to an object is, it keeps the object; and once it has gone, nothing
// does.
#include <iterator>

#include "compaction/sparse_heap.h"
#include "scan/hiding.h"
#include "scan/saved.h"
#include "scan/spilled.h"

using namespace test;

namespace {

uintptr_t make_object() {
  uintptr_t disguised = 0;
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the pointer is only disguised
  run_apart([&] { disguised = disguise(calloc(1, kLeastHiddenBytes)); });
  return disguised;
}

bool is_kept(uintptr_t disguised) {
  scan(abi::kScanAndSave);
  return Saved().slot_at(disguised).is_marked;
}

}  // namespace

TEST_WITH(a_pointer_in_any_hiding_place_keeps_its_object, WATCH_WITH_ROOM) {
  constexpr size_t kCount = std::size(hiding::kPlaces);
  grow_heap();
  uintptr_t objects[kCount];
  for (size_t index = 0; index < kCount; ++index) {
    objects[index] = make_object();
    run_apart([&] { hiding::kPlaces[index].hide(objects[index]); });
  }
  for (const bool is_hidden : {true, false}) {
    scan(abi::kScanAndSave);
    const Saved saved;
    for (size_t index = 0; index < kCount; ++index) {
      const HidingPlace& place = hiding::kPlaces[index];
      const Saved::Slot slot = saved.slot_at(objects[index]);
      CHECK_THAT(slot.is_live && slot.is_marked == is_hidden, "%s: marked is %d", place.name,
                 slot.is_marked);
      if (is_hidden) run_apart([&] { CHECK(place.recover() == objects[index]); });
    }
  }
}

TEST_WITH(the_untouched_pages_of_a_shared_mapping_stay_untouched, WATCH_WITH_ROOM) {
  constexpr size_t kBytes = 16 * kMiB;
  grow_heap();
  uintptr_t* start = hiding::map(kBytes, MAP_SHARED);
  start[0] = 1;
  scan();
  CHECK(resident_bytes(start, kBytes) <= 2 * kMiB);  // which may be one huge page
}

TEST_WITH(a_pointer_in_a_spilled_page_keeps_its_object, SCAN_SPILLED) {
  const uintptr_t object = make_object();
  Leak leak(256);
  leak.grow_until_watched();
  auto& word = *reinterpret_cast<uintptr_t*>(leak.newest());
  hiding::put(word, object);
  leak.grow(kMiB);
  CHECK(eventually([&] { return resident_bytes(&word, 1) == 0; }));
  CHECK(is_kept(object));
  hiding::flip(word);
  CHECK(!is_kept(object));
}

// The saved snapshot needs the disk, so this goes by the totals.
TEST_WITH(a_pointer_in_a_compacted_page_keeps_its_object, COMPACT_AT_ONCE) {
  constexpr size_t kHolders = 16;
  static uintptr_t* holders[kHolders];
  // First, since the heap's table keeps the addresses of what it frees.
  uintptr_t objects[kHolders];
  for (uintptr_t& object : objects) object = make_object();
  SparseHeap heap(64);
  heap.thin_out();
  for (size_t index = 0; index < kHolders; ++index) {
    holders[index] = static_cast<uintptr_t*>(heap.take(heap.size() / kHolders * index));
    hiding::put(*holders[index], objects[index]);
  }
  await_merge(heap);
  CHECK(std::count_if(holders, holders + kHolders,
                      [](void* holder) { return is_file_page(holder); }) > 4);
  const uint64_t before = scan().unreachable_bytes;
  CHECK_THAT(before < kLeastHiddenBytes, "%lu bytes", before);
  for (uintptr_t* holder : holders) hiding::flip(*holder);
  const uint64_t after = scan().unreachable_bytes;
  CHECK_THAT(after >= kHolders * kLeastHiddenBytes, "%lu bytes", after);
  heap.check_all();
}
