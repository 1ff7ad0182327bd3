#include "heap/size_classes.h"

#include "heap/thread_heap.h"
#include "support/harness.h"

using namespace oakum;
using namespace oakum::heap;

TEST(every_small_size_gets_the_smallest_slot_that_holds_it) {
  for (size_t bytes = 0; bytes <= kMaxSmallBytes; ++bytes) {
    const SizeClass size_class = class_of(bytes);
    CHECK(size_class != kLargeClass && size_class < kClassCount);
    CHECK(slot_bytes_of(size_class) >= bytes);
    CHECK(size_class == 1 || slot_bytes_of(size_class - 1) < bytes);
  }
}

TEST(every_larger_size_is_large) {
  for (int shift = 15; shift < 64; ++shift) CHECK(class_of((1UL << shift) + 1) == kLargeClass);
  CHECK(class_of(SIZE_MAX) == kLargeClass);
}

TEST(a_slot_wastes_under_16_bytes_or_a_ninth_of_itself) {
  for (size_t bytes = 1; bytes <= kMaxSmallBytes; ++bytes) {
    const size_t slot_bytes = slot_bytes_of(class_of(bytes));
    CHECK(slot_bytes - bytes < max<size_t>(16, slot_bytes / 9));
  }
}

TEST(a_page_or_buffer_with_a_header_has_a_slot_that_fits_closely) {
  for (size_t body = 4 * kKiB; body < kMaxSmallBytes; body *= 2) {
    for (const size_t header : {1, 33, 272}) {
      CHECK(slot_bytes_of(class_of(body + header)) <= body + 528);
    }
  }
}

TEST(a_span_holds_at_least_eight_aligned_slots_and_wastes_under_an_eighth) {
  for (SizeClass size_class = 1; size_class < kClassCount; ++size_class) {
    const size_t slot_bytes = slot_bytes_of(size_class);
    const size_t span_bytes = span_slices_of(size_class) * kSliceBytes;
    CHECK(slot_bytes % kMinAlignment == 0);
    CHECK(span_bytes / slot_bytes >= 8 && span_bytes % slot_bytes < span_bytes / 8);
  }
}

TEST(an_aligned_size_is_in_the_smallest_class_that_has_the_room_and_the_alignment) {
  for (size_t alignment = 1; alignment <= 2 * kMaxSmallBytes; alignment *= 2) {
    SizeClass wanted = 1;
    for (size_t bytes = 0; bytes <= kMaxSmallBytes + 1; ++bytes) {
      while (wanted != kClassCount &&
             (slot_bytes_of(wanted) < bytes || slot_bytes_of(wanted) % alignment != 0)) {
        ++wanted;
      }
      CHECK(class_of(size_in_aligned_class(bytes, alignment)) == wanted % kClassCount);
    }
    CHECK(class_of(size_in_aligned_class(SIZE_MAX, alignment)) == kLargeClass);
  }
}

TEST(realloc_keeps_a_slot_that_it_would_choose_again_and_none_that_is_too_small) {
  for (size_t bytes = 1; bytes <= kMaxSmallBytes; ++bytes) {
    const SizeClass size_class = class_of(bytes);
    CHECK(keeps_its_slot(bytes, slot_bytes_of(size_class)));
    CHECK(size_class == 1 || !keeps_its_slot(bytes, slot_bytes_of(size_class - 1)));
  }
  CHECK(!keeps_its_slot(100, kMaxSmallBytes));
}

TEST(a_bin_tells_the_start_of_a_slot_from_every_other_offset) {
  alignas(kSliceBytes) static uint8_t slice[kSliceBytes + sizeof(FreeSlot)];
  for (SizeClass size_class = 1; span_slices_of(size_class) == 1; ++size_class) {
    Bin bin{};
    bin.expect_slots_of(slot_bytes_of(size_class));
    for (size_t offset = 0; offset < kSliceBytes; ++offset) {
      CHECK(bin.is_surely_live(reinterpret_cast<FreeSlot*>(slice + offset)) ==
            (offset % slot_bytes_of(size_class) == 0));
    }
  }
}
