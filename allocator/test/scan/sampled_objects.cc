// A scan treats a sampled object like any other object.
#include <stdlib.h>

#include <initializer_list>

#include "scan/saved.h"
#include "support/leak.h"
#include "support/process.h"
#include "support/scans.h"

using namespace test;

namespace {

void** volatile root;

}  // namespace

TEST(a_sampled_object_keeps_what_it_points_to_until_it_is_lost_itself) {
  grow_heap();
  uintptr_t sampled = 0;
  uintptr_t target = 0;
  run_apart([&] {
    void* object = calloc(1, 200);
    while (!is_sampled_object(object)) {
      free(object);
      object = calloc(1, 200);
    }
    CHECK(object != nullptr);
    root = static_cast<void**>(object);
    root[7] = calloc(1, 100 * kKiB);
    sampled = disguise(object);
    target = disguise(root[7]);
  });
  for (const bool is_held : {true, false}) {
    scan(abi::kScanAndSave);
    const Saved saved;
    for (const uintptr_t object : {sampled, target}) {
      CHECK(saved.slot_at(object).is_live && saved.slot_at(object).is_marked == is_held);
    }
    root = nullptr;
  }
}

// At this size one place in eight is on a multiple of 16 MiB.
TEST(small_integers_hold_no_sampled_object) {
  static volatile uint64_t integers[1 << 15];
  for (uint64_t value = 0; value < 1 << 15; ++value) integers[value] = value;
  grow_heap();
  uintptr_t lost[9] = {};
  // NOLINTBEGIN(clang-analyzer-unix.Malloc): they are meant to be lost
  run_apart([&] {
    for (uintptr_t& each : lost) {
      CHECK(eventually([&] {
        for (int tries = 0; tries < 1000 && each == 0; ++tries) {
          void* object = malloc(1500 * kKiB);
          each = is_sampled_object(object) ? disguise(object) : 0;
          if (each == 0) free(object);
        }
        return each != 0;
      }));
    }
  });
  // NOLINTEND(clang-analyzer-unix.Malloc)
  scan(abi::kScanAndSave);
  const Saved saved;
  for (const uintptr_t object : lost) CHECK(!saved.slot_at(object).is_marked);
  CHECK(integers[1] == 1);
}
