#include "walk/model.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "support/leak.h"

namespace test {
namespace {

constexpr size_t kDenseBytes = 64 * kKiB;
constexpr size_t kStrideBytes = 32 * kKiB;
constexpr size_t kWord = sizeof(uint64_t);

// It depends on the offset, so a shifted copy or a page from the wrong place does not pass.
uint64_t word_at(uint64_t pattern, size_t offset) {
  return (pattern + offset) * 0x9e37'79b9'7f4a'7c15 | 0x0101'0101'0101'0101;
}

// The offsets of the words that are written in an object, up to `limit`.
template <typename Visit>
void for_each_word(size_t usable_bytes, size_t limit, Visit visit) {
  for (size_t offset = 0; offset < limit; offset += offset < kDenseBytes ? kWord : kStrideBytes) {
    visit(offset);
  }
  if (usable_bytes - kWord < limit) visit(usable_bytes - kWord);
}

int by_address(const void* left, const void* right) {
  const uintptr_t a = address_of(static_cast<const Object*>(left)->start);
  const uintptr_t b = address_of(static_cast<const Object*>(right)->start);
  return static_cast<int>(a > b) - static_cast<int>(a < b);
}

}  // namespace

Object Object::adopt(void* start, size_t bytes, size_t alignment, uint64_t pattern) {
  CHECK_THAT(start != nullptr, "no memory for %zu bytes", bytes);
  CHECK_THAT(address_of(start) % alignment == 0 && address_of(start) % 16 == 0,
             "%p, of %zu bytes, is not aligned to %zu", start, bytes, alignment);
  Object object{static_cast<uint8_t*>(start), malloc_usable_size(start), 0};
  CHECK_THAT(object.usable_bytes >= bytes && object.usable_bytes >= kWord,
             "%p has %zu usable bytes, not %zu", start, object.usable_bytes, bytes);
  object.fill(pattern);
  return object;
}

void Object::fill(uint64_t new_pattern) {
  pattern = new_pattern;
  for_each_word(usable_bytes, usable_bytes, [this](size_t offset) {
    *reinterpret_cast<uint64_t*>(start + offset) = word_at(pattern, offset);
  });
}

void Object::check() const {
  CHECK_THAT(malloc_usable_size(start) == usable_bytes, "%p changed its usable size", start);
  check_copy(start, usable_bytes);
}

void Object::check_copy(const void* moved, size_t bytes) const {
  CHECK_THAT(moved != nullptr, "no memory for %zu bytes", bytes);
  const size_t kept = bytes < usable_bytes ? bytes : usable_bytes;
  for_each_word(usable_bytes, kept, [&](size_t offset) {
    const uint64_t found = static_cast<const uint64_t*>(moved)[offset / kWord];
    const uint64_t wanted = word_at(pattern, offset);
    CHECK_THAT(
        found == wanted || (kept - offset < kWord && memcmp(&found, &wanted, kept - offset) == 0),
        "%p (was %p, of %zu bytes) has %#lx at offset %zu, not %#lx", moved, start, usable_bytes,
        found, offset, wanted);
  });
}

void check_zeroed(const void* start, size_t bytes) {
  CHECK_THAT(start != nullptr, "no memory for %zu bytes", bytes);
  for (size_t offset = 0; offset < bytes; offset += kStrideBytes) {
    const size_t length = offset < kMiB ? kStrideBytes : kWord;
    CHECK_THAT(is_filled_with(static_cast<const uint8_t*>(start) + offset,
                              length < bytes - offset ? length : bytes - offset, 0),
               "%p, of %zu bytes, is not zero after offset %zu", start, bytes, offset);
  }
}

void check_all(const Slot* slots, size_t count) {
  auto* live = static_cast<Object*>(calloc(count, sizeof(Object)));
  CHECK(live != nullptr);
  size_t live_count = 0;
  for (const Slot* slot = slots; slot != slots + count; ++slot) {
    if (slot->locked || slot->object.start == nullptr) continue;
    slot->object.check();
    live[live_count++] = slot->object;
  }
  qsort(live, live_count, sizeof *live, by_address);
  for (size_t index = 1; index < live_count; ++index) {
    const Object& before = live[index - 1];
    CHECK_THAT(before.start + before.usable_bytes <= live[index].start, "%p overlaps %p",
               before.start, live[index].start);
  }
  free(live);
}

}  // namespace test
