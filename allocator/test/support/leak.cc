#include "support/leak.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support/process.h"
#include "support/stats.h"

namespace test {
namespace {

constexpr size_t kMostLeakedBytes = 256 * kMiB;
constexpr size_t kStepBytes = 256 * kKiB;

void* ballast[16];

}  // namespace

void grow_heap() {
  // Page alignment keeps these out of the watched heap. They are never touched, so take no RAM.
  for (void*& block : ballast) CHECK(posix_memalign(&block, 4096, kMiB) == 0);
}

Leak::Leak(size_t object_bytes, Allocate allocate)
    : object_bytes_(object_bytes), allocate_(allocate != nullptr ? allocate : malloc) {
  void* table = mmap(nullptr, kMostLeakedBytes / object_bytes * sizeof(void*),
                     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(table != MAP_FAILED);
  objects_ = static_cast<uint8_t**>(table);
}

void Leak::grow(size_t bytes) {
  for (size_t added = 0; added < bytes; added += object_bytes_, ++count_) {
    CHECK_THAT(count_ < kMostLeakedBytes / object_bytes_, "the leak grew to its bound in vain");
    objects_[count_] = static_cast<uint8_t*>(allocate_(object_bytes_));
    CHECK(objects_[count_] != nullptr);
    memset(objects_[count_], byte_for(count_), object_bytes_);
  }
}

void Leak::grow_until_watched() {
  grow_heap();
  int times_in_a_row = 0;
  CHECK(eventually([&] {
    grow(kStepBytes);
    times_in_a_row = backing_of(newest()) == Backing::kSharedSpillFile ? times_in_a_row + 1 : 0;
    return times_in_a_row == 8;
  }));
}

void Leak::grow_until_spilled() {
  const uint64_t before = totals().evicted_bytes_total;
  grow_until_watched();
  CHECK(eventually([=] { return totals().evicted_bytes_total >= before + 4 * kStepBytes; }));
}

void Leak::rewrite(uint8_t version) {
  version_ = version;
  for (size_t index = 0; index < count_; ++index) {
    memset(objects_[index], byte_for(index), object_bytes_);
  }
}

bool Leak::is_intact() const {
  for (size_t index = 0; index < count_; ++index) {
    if (!is_filled_with(objects_[index], object_bytes_, byte_for(index))) return false;
  }
  return true;
}

bool is_filled_with(const void* start, size_t bytes, uint8_t value) {
  const auto* first = static_cast<const uint8_t*>(start);
  return bytes == 0 || (*first == value && memcmp(first, first + 1, bytes - 1) == 0);
}

}  // namespace test
