// What the quarantine's tests share.
#pragma once

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

#define QUARANTINE "OAKUM_QUARANTINE=true " WATCH_WITH_ROOM
#define QUARANTINE_TEST(name) TEST_WITH(name, QUARANTINE)
// Many large objects would get their site routed, and one site never gets another's addresses.
#define UNROUTED_TEST(name) TEST_WITH(name, QUARANTINE " OAKUM_SPILL_LIMIT=0")

namespace test {

// Through pointers, which hide the misuse from static analysis.
inline uint8_t* allocate(size_t bytes) {
  auto* object = static_cast<uint8_t*>(opaque(&malloc)(bytes));
  CHECK(object != nullptr);
  memset(object, 0, sizeof(void*));  // or it would point at its neighbour in the free list
  return object;
}
inline void release(void* object) { opaque (&free)(object); }
inline uint8_t* resize(void* object, size_t bytes) {
  auto* resized = static_cast<uint8_t*>(opaque(&realloc)(object, bytes));
  CHECK(resized != nullptr);
  return resized;
}

inline void* map_private(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

// A range of addresses, kept in a form that is no pointer.
class Hidden {
 public:
  Hidden() = default;
  Hidden(const void* start, size_t bytes) : negated_(opaque(-address_of(start))), bytes_(bytes) {}

  bool overlaps(const void* start, size_t bytes) const {
    const auto offset = static_cast<int64_t>(address_of(start) + negated_);
    return offset < static_cast<int64_t>(bytes_) && offset > -static_cast<int64_t>(bytes);
  }

 private:
  uintptr_t negated_ = 0;
  size_t bytes_ = 0;
};

// Wipes the copies that calls have left below the stack pointer.
__attribute__((noinline)) inline void scrub_stack() {
  uint8_t below[32 * kKiB];
  memset(below, 0, sizeof below);
  opaque(+below);
}

// Freed objects of one size. A stray copy of a pointer may hold a few, so there are many.
class Victims {
 public:
  static constexpr size_t kCount = 16;

  // `make(index)` returns a Hidden for an object that it has freed.
  template <typename Make>
  __attribute__((noinline)) Victims(size_t bytes, Make make) : bytes_(bytes) {
    for (size_t index = 0; index < kCount; ++index) {
      ranges_[index] = make(index);
      // A live neighbour keeps the block in its size class, and the region mapped.
      if (bytes <= kMiB) allocate(bytes);
    }
  }

  void check_stay_unused() {
    for (int round = 0; round < 4; ++round) mark_and_allocate();
    CHECK_THAT(reused_ == 0, "%d objects of %zu bytes were handed out again",
               __builtin_popcount(reused_), bytes_);
  }

  // Frees nothing, and so asks for no mark.
  bool any_is_reusable() {
    allocate_many(kMiB);
    return reused_ != 0;
  }

  // Shows that it was the pointers that kept them.
  void check_get_reused() {
    size_t rounds = 0;
    CHECK_THAT(eventually([&] {
                 // Other free memory may come first.
                 mark_and_allocate(1 + rounds++ % 8);
                 return __builtin_popcount(reused_) >= static_cast<int>(kCount / 2);
               }),
               "objects of %zu bytes stay in quarantine", bytes_);
  }

 private:
  // All at once, so as to use up whatever a mark has released.
  __attribute__((noinline)) void* allocate_many(size_t total_bytes) {
    void* newest = nullptr;
    for (size_t count = 0; count < total_bytes / bytes_; ++count) {
      auto* object = reinterpret_cast<void**>(allocate(bytes_));
      for (size_t index = 0; index < kCount; ++index) {
        reused_ |= ranges_[index].overlaps(object, bytes_) ? 1U << index : 0;
      }
      *object = newest;
      newest = object;
    }
    return newest;
  }

  __attribute__((noinline)) void mark_and_allocate(size_t times = 1) {
    scrub_stack();
    malloc_trim(0);
    void* newest = allocate_many(times * (kMiB + 2 * kCount * bytes_));
    while (auto* object = static_cast<void**>(newest)) {
      newest = *object;
      *object = nullptr;
      release(object);
    }
  }

  size_t bytes_;
  Hidden ranges_[kCount];
  uint32_t reused_ = 0;
};

// Frees objects while `places` point at their last bytes.
inline Victims dangle_from(uint8_t** places, size_t bytes) {
  return {bytes, [=](size_t index) {
            uint8_t* object = allocate(bytes);
            places[index] = object + bytes - 1;
            release(object);
            return Hidden(object, bytes);
          }};
}

inline void check_held_until_cleared(Victims victims, uint8_t** places) {
  victims.check_stay_unused();
  memset(static_cast<void*>(places), 0, Victims::kCount * sizeof *places);
  victims.check_get_reused();
}

inline void check_holds(uint8_t** places, size_t bytes) {
  check_held_until_cleared(dangle_from(places, bytes), places);
}

inline void churn(size_t total_bytes, size_t bytes = 1000) {
  for (size_t done = 0; done < total_bytes; done += bytes)
    release(memset(allocate(bytes), 1, bytes));
}

// With a second thread, a mark needs a pause.
inline void start_idle_thread() {
#if !defined(__x86_64__)
  skip("only x86-64 has pauses");
#endif
  start_thread([](void*) -> void* {
    for (;;) pause();
  });
}

// Only the marker of a snapshot can read an object that has a guard page.
inline void force_snapshots() {
  static void* guarded;
  CHECK(posix_memalign(&guarded, 64 * kKiB, 128 * kKiB) == 0);
  CHECK(mprotect(guarded, 64 * kKiB, PROT_NONE) == 0);
}

inline void check_always_protected() {
  const abi::Totals seen = next_totals();
  CHECK(seen.quarantine_state == abi::QuarantineState::kProtecting);
  CHECK(seen.released_unchecked_bytes_total == 0);
}

}  // namespace test
