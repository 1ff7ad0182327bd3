// A fragmented heap that knows what each of its objects should hold.
#pragma once

#include <stdlib.h>
#include <sys/mman.h>

#include "support/process.h"
#include "support/random.h"
#include "support/stats.h"

#define COMPACT_AT_ONCE "OAKUM_STALE_AFTER=100ms OAKUM_SPILL_LIMIT=0"

namespace test {

class SparseHeap {
 public:
  // Small enough that its site is not routed.
  static constexpr size_t kUsualBytes = 16 * kMiB;

  explicit SparseHeap(size_t object_bytes, size_t bytes = kUsualBytes,
                      void* (*allocate)(size_t) = malloc)
      : allocate_(allocate),
        words_(object_bytes / sizeof(uint64_t)),
        capacity_(bytes / object_bytes) {
    void* table = mmap(nullptr, capacity_ * sizeof(Object), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(table != MAP_FAILED);
    objects_ = static_cast<Object*>(table);
    fill();
  }
  ~SparseHeap() { munmap(objects_, capacity_ * sizeof(Object)); }
  SparseHeap(const SparseHeap&) = delete;
  SparseHeap& operator=(const SparseHeap&) = delete;

  // Not inlined, so that all the objects are one site's.
  __attribute__((noinline)) void fill() {
    for (; count_ < capacity_; ++count_) {
      objects_[count_] = {static_cast<uint64_t*>(allocate_(words_ * sizeof(uint64_t))), 0};
      CHECK(objects_[count_].words != nullptr);
      write(count_);
    }
  }

  // Frees all but about one in `one_in`, or all. The rest stay in the order of their allocation.
  void thin_out(uint64_t one_in = 10) {
    size_t kept = 0;
    for (size_t index = 0; index < count_; ++index) {
      check(index);
      if (one_in != 0 && random_.one_in(one_in)) {
        objects_[kept++] = objects_[index];
      } else {
        free(objects_[index].words);
      }
    }
    count_ = kept;
  }
  void free_all() { thin_out(0); }

  // The object becomes the caller's.
  void* take(size_t index) {
    void* object = objects_[index].words;
    objects_[index] = objects_[--count_];
    return object;
  }

  void rewrite(size_t index) {
    check(index);
    ++objects_[index].version;
    write(index);
  }
  void rewrite_all() {
    for (size_t index = 0; index < count_; ++index) rewrite(index);
  }

  void check(size_t index) const {
    const Object& object = objects_[index];
    for (size_t word = 0; word < words_; ++word) {
      CHECK_THAT(object.words[word] == expected(object, word), "wrong bytes at %p, version %lu",
                 static_cast<void*>(object.words + word), object.version);
    }
  }
  void check_all() const {
    for (size_t index = 0; index < count_; ++index) check(index);
  }

  size_t size() const { return count_; }
  size_t live_bytes() const { return count_ * words_ * sizeof(uint64_t); }
  void* operator[](size_t index) const { return objects_[index].words; }

 private:
  struct Object {
    uint64_t* words;
    uint64_t version;
  };

  static uint64_t expected(const Object& object, size_t word) {
    return (reinterpret_cast<uintptr_t>(object.words + word) + (object.version << 47)) *
           0x9e37'79b9'7f4a'7c15;
  }

  void write(size_t index) {
    const Object& object = objects_[index];
    for (size_t word = 0; word < words_; ++word) object.words[word] = expected(object, word);
  }

  void* (*allocate_)(size_t);
  size_t words_;
  size_t capacity_;
  size_t count_ = 0;
  Object* objects_;
  Random random_ = Random::seeded();
};

inline void skip_without_pauses() {
#ifdef __aarch64__
  skip("there are no pauses on arm64");
#endif
}

template <typename Condition>
abi::Totals await_totals(const char* what, Condition holds) {
  abi::Totals now{};
  CHECK_THAT(
      eventually([&] { return holds(now = totals()); }),
      "never saw %s: state %u, %lu saved, %lu compacted, %lu merged, %lu split, %lu mappings", what,
      static_cast<unsigned>(now.compaction_state), now.compaction_saved_bytes, now.compacted_bytes,
      now.merged_pages_total, now.split_pages_total, now.compaction_mappings);
  return now;
}

#define AWAIT(condition) \
  test::await_totals(#condition, [&](const test::abi::Totals& now) { return condition; })

// Until nearly all of it is merged, and merging has ended.
inline abi::Totals await_merge(const SparseHeap& heap) {
  skip_without_pauses();
  uint64_t merged = AWAIT(now.compacted_bytes >= heap.live_bytes() / 4 * 3).merged_pages_total;
  for (;;) {
    const uint64_t uptime = totals().uptime_ms;
    const abi::Totals next = AWAIT(now.uptime_ms > uptime);
    if (next.merged_pages_total == merged) return next;
    merged = next.merged_pages_total;
  }
}

// The kernel's account, without the disk's cache.
inline uint64_t memory_bytes() {
  const char* path = "/proc/self/smaps_rollup";
  return (field_of(path, "Pss_Anon:") + field_of(path, "Pss_Shmem:")) * kKiB;
}

}  // namespace test
