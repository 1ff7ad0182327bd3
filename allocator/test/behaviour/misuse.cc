// A bad free ends the program with a message, before it can corrupt the heap.
#include <stdlib.h>
#include <string.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/random.h"

using namespace test;

namespace {

void free_twice(void* object) {
  free(opaque(object));
  free(opaque(object));
}

// Through a pointer, which hides the misuse from static analysis.
uint8_t* allocate(size_t bytes) { return static_cast<uint8_t*>(opaque(&malloc)(bytes)); }

uint8_t* watched(size_t bytes) {
  Leak leak(bytes);
  leak.grow_until_watched();
  return leak.newest();
}

void release(void* object) { opaque (&free)(object); }

void release_on_another_thread(void* object) {
  pthread_join(start_thread([](void* given) -> void* { return release(given), nullptr; }, object),
               nullptr);
}

size_t draw_size(Random& random) { return random.between(1, size_t{16} << random.below(12)); }

constexpr char kDoubleFree[] = "oakum: free(): double free";
constexpr char kInvalidPointer[] = "oakum: free(): invalid pointer";

}  // namespace

TEST(freeing_a_small_object_twice_aborts) {
  check_aborts(kDoubleFree, [] { free_twice(allocate(48)); });
}

// By then the object may be in a cache, in any of its span's lists, or in no span at all.
TEST(a_second_free_aborts_however_late_and_from_whichever_thread) {
  static Random random = Random::seeded();
  for (int round = 0; round < 200; ++round, random = Random(random.next())) {
    check_aborts(kDoubleFree, [] {
      static void* objects[4096];
      const size_t bytes = draw_size(random);
      const size_t count = random.between(2, size_t{2} << random.below(12));
      CHECK(count != 0);
      for (size_t index = 0; index < count; ++index) objects[index] = allocate(bytes);
      release_on_another_thread(nullptr);  // so that a later thread allocates nothing
      const size_t twice = random.below(count);
      const size_t kept_one_in = 2 + random.below(1 << random.below(13));
      for (size_t index = 0; index < count; ++index) {
        if (index != twice && random.one_in(kept_one_in)) continue;
        (index == twice && random.one_in(2) ? release_on_another_thread : release)(objects[index]);
      }
      (random.one_in(2) ? release_on_another_thread : release)(objects[twice]);
    });
  }
}

TEST(an_object_that_holds_what_it_held_while_free_is_still_live) {
  void (*const ways[])(void*) = {release, release_on_another_thread};
  for (size_t bytes = 16; bytes <= 32 * kKiB; bytes *= 2) {
    for (auto* release_last : ways) {
      void* object = nullptr;
      uint8_t while_free[16];
      opaque(allocate(bytes));  // keeps the span
      do {
        object = allocate(bytes);
        release(object);
        memcpy(while_free, object, sizeof while_free);
      } while (allocate(bytes) != object);
      memcpy(object, while_free, sizeof while_free);
      CHECK(opaque(&realloc)(object, bytes) == object);
      release_last(object);
    }
  }
}

TEST(freeing_or_resizing_the_inside_of_a_small_object_aborts) {
  static Random random = Random::seeded();
  for (int round = 0; round < 200; ++round, random = Random(random.next())) {
    check_aborts(kInvalidPointer, [] {
      const size_t bytes = draw_size(random) + 1;
      for (size_t count = random.below(2000); count != 0; --count) allocate(bytes);
      const size_t offset = random.between(1, bytes - 1);
      uint8_t* inside =
          allocate(bytes) + (offset > 16 && random.one_in(2) ? offset / 16 * 16 : offset);
      if (random.one_in(3))
        opaque (&realloc)(inside, bytes);
      else
        (random.one_in(2) ? release_on_another_thread : release)(inside);
    });
  }
}

TEST_WITH(resizing_a_freed_object_aborts_even_if_it_could_stay, WATCH_WITH_ROOM) {
  static size_t bytes;
  static uint8_t* (*source)(size_t);
  uint8_t* (*const sources[])(size_t) = {allocate, watched};
  constexpr size_t kSizes[] = {48, 20 * kKiB, 100 * kKiB};
  for (auto* each_source : sources) {
    for (const size_t each_size : kSizes) {
      source = each_source;
      bytes = each_size;
      check_aborts(kDoubleFree, [] {
        void* object = source(bytes);
        release(object);
        opaque (&realloc)(object, bytes);
      });
    }
  }
}

TEST(freeing_a_large_object_twice_aborts) {
  check_aborts(kDoubleFree, [] { free_twice(allocate(kMiB)); });
  check_aborts(kDoubleFree, [] { free_twice(allocate(100 * kMiB)); });
}

TEST_WITH(freeing_a_watched_object_twice_aborts, WATCH_WITH_ROOM) {
  check_aborts(kDoubleFree, [] { free_twice(watched(48)); });
  check_aborts(kDoubleFree, [] { free_twice(watched(100 * kKiB)); });
}

TEST(freeing_the_inside_of_a_large_object_aborts) {
  check_aborts(kInvalidPointer, [] { free(allocate(kMiB) + 4096); });
}

TEST_WITH(freeing_the_inside_of_a_watched_object_aborts, WATCH_WITH_ROOM) {
  check_aborts(kInvalidPointer, [] { free(watched(48) + 16); });
  check_aborts(kInvalidPointer, [] { free(watched(100 * kKiB) + 64 * kKiB); });
}
