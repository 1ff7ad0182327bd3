// Brings the allocator into the states that tests start from.
#pragma once

#include "support/harness.h"

// Always under pressure, so that whatever is left alone spills at once.
#define SPILL_AT_ONCE "OAKUM_MEMORY_TARGET=1 OAKUM_STALE_AFTER=100ms"
// Growing sites are watched though there is room, and nothing goes stale before the test is over.
#define WATCH_WITH_ROOM "OAKUM_STALE_AFTER=2m"

namespace test {

// Takes enough heap for the service threads to start and for sites to be routed, and keeps it.
void grow_heap();

// Objects of one size from one call site, each filled with its own bytes. They are never freed.
class Leak {
 public:
  using Allocate = void* (*)(size_t bytes);

  explicit Leak(size_t object_bytes, Allocate allocate = nullptr);

  void grow(size_t bytes);
  // Until the newest objects are in a shared mapping of the spill file.
  void grow_until_watched();
  // And then until the stats say that a good part of them has left RAM.
  void grow_until_spilled();

  // Gives every object other contents, which depend on `version`.
  void rewrite(uint8_t version);
  bool is_intact() const;

  size_t size() const { return count_; }
  uint8_t* operator[](size_t index) const { return objects_[index]; }
  uint8_t* newest() const { return objects_[count_ - 1]; }

 private:
  uint8_t byte_for(size_t index) const { return (index + version_) % 255 + 1; }

  size_t object_bytes_;
  Allocate allocate_;
  uint8_t** objects_;
  size_t count_ = 0;
  uint8_t version_ = 0;
};

bool is_filled_with(const void* start, size_t bytes, uint8_t value);

}  // namespace test
