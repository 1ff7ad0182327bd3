// Wherever the only pointer to an object is, reclaim leaves the object and frees its twin.
#include <algorithm>
#include <iterator>

#include "compaction/sparse_heap.h"
#include "scan/hiding.h"
#include "scan/reclaiming.h"
#include "scan/spilled.h"

using namespace test;

namespace {

constexpr uint8_t kFill = 7;

// Returns the first of two neighbours, and loses the second.
uintptr_t make_twins(GrowingSite& site) {
  uintptr_t disguised = 0;
  run_apart([&] { disguised = disguise(site.new_object(kFill)); });
  site.lose(1);
  return disguised;
}

}  // namespace

TEST_WITH(an_object_is_kept_by_a_pointer_in_any_hiding_place, RECLAIM_AT_ONCE) {
  constexpr size_t kCount = std::size(hiding::kPlaces);
  GrowingSite site(kLeastHiddenBytes, allocate_at<1>);
  uintptr_t objects[kCount];
  for (size_t index = 0; index < kCount; ++index) {
    objects[index] = make_twins(site);
    run_apart([&] { hiding::kPlaces[index].hide(objects[index]); });
  }
  site.fill_span();
  expect_reclaimed(kCount, [&] { site.grow(); });
  for (size_t index = 0; index < kCount; ++index) {
    CHECK_THAT(hiding::kPlaces[index].recover() == objects[index], "%s",
               hiding::kPlaces[index].name);
    site.check_and_free(reveal(objects[index]), kFill);
  }
}

TEST_WITH(an_object_is_kept_by_a_pointer_in_a_spilled_page, RECLAIM_AT_ONCE) {
  GrowingSite holders(256, allocate_at<1>);
  GrowingSite site(1024, allocate_at<2>);
  auto& word = *static_cast<uintptr_t*>(holders.new_object(0));
  hiding::put(word, make_twins(site));
  holders.fill_span();
  CHECK(eventually([&] { return resident_bytes(&word, 1) == 0; }));
  expect_reclaimed(1, [&] { site.grow(); });
  site.check_and_free(reveal(hiding::take(word)), kFill);
}

TEST_WITH(an_object_is_kept_by_a_pointer_in_a_compacted_page, RECLAIM_AT_ONCE) {
  constexpr size_t kHolders = 16;
  static uintptr_t* holders[kHolders];
  SparseHeap heap(64);
  GrowingSite site(1024, allocate_at<1>);
  for (size_t index = 0; index < kHolders; ++index) {
    holders[index] = static_cast<uintptr_t*>(heap.take(heap.size() / kHolders * index));
    hiding::put(*holders[index], make_twins(site));
  }
  heap.thin_out();
  await_merge(heap);
  CHECK(std::any_of(holders, holders + kHolders, is_file_page));
  expect_reclaimed(kHolders, [&] { site.grow(); });
  for (uintptr_t* holder : holders) site.check_and_free(reveal(hiding::take(*holder)), kFill);
  heap.check_all();
}
