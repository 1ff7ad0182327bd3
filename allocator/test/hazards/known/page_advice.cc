// Advice that a private mapping of a file takes differently from anonymous memory.
#include <sys/mman.h>

#include "hazards/hazard.h"

using namespace test;

TEST_WITH(discarding_watched_pages_leaves_their_protection_alone, SPILL_AT_ONCE) {
  uint8_t* pages = watched_pages();
  CHECK_CALL(mprotect(pages, kPagesBytes, PROT_READ));
  CHECK_CALL(madvise(pages, kPagesBytes, MADV_DONTNEED));
  CHECK(is_filled_with(pages, kPagesBytes, 0) && !mapping_has_flag(pages, " wr"));
}

TEST_WITH(watched_pages_can_be_wiped_on_fork, SPILL_AT_ONCE) {
  uint8_t* pages = watched_pages();
  memset(pages, 9, kPagesBytes);
  CHECK_CALL(madvise(pages, kPagesBytes, MADV_WIPEONFORK));
  CHECK(succeeds(start_child([=] { CHECK(is_filled_with(pages, kPagesBytes, 0)); })));
  CHECK(is_filled_with(pages, kPagesBytes, 9));
}

TEST_WITH(discarding_keeps_each_pages_own_settings, SPILL_AT_ONCE) {
  uint8_t* pages = aligned_by_hand(watched_object(5 * kPagesBytes));
  CHECK_CALL(mprotect(pages, kPagesBytes, PROT_NONE));
  CHECK_CALL(madvise(pages + kPagesBytes, kPagesBytes, MADV_DONTDUMP));
  CHECK_CALL(madvise(pages + kPagesBytes, kPagesBytes, MADV_DONTFORK));
  for (int round = 0; round < 2; ++round) {
    CHECK_CALL(madvise(pages, 3 * kPagesBytes, MADV_DONTNEED));
    CHECK(!mapping_has_flag(pages, " rd") &&
          is_filled_with(pages + kPagesBytes, 2 * kPagesBytes, 0));
    CHECK(mapping_has_flag(pages + kPagesBytes, " dd") &&
          mapping_has_flag(pages + kPagesBytes, " dc"));
    CHECK(!mapping_has_flag(pages + 2 * kPagesBytes, " dd"));
    memset(pages + kPagesBytes, 1, 2 * kPagesBytes);
  }
}

TEST_WITH(locked_watched_pages_cannot_be_discarded, SPILL_AT_ONCE) {
  uint8_t* pages = watched_pages();
  memset(pages, 9, kPagesBytes);
  CHECK_CALL(mlock(pages, kPagesBytes));
  CHECK(madvise(pages, kPagesBytes, MADV_DONTNEED) == -1 && errno == EINVAL);
  CHECK(is_filled_with(pages, kPagesBytes, 9));
}

TEST_WITH(wiping_holds_for_grandchildren_until_it_is_called_off, SPILL_AT_ONCE) {
  uint8_t* pages = watched_pages();
  CHECK_CALL(madvise(pages, kPagesBytes, MADV_WIPEONFORK));
  CHECK(succeeds(start_child([=] {
    memset(pages, 9, kPagesBytes);
    CHECK(succeeds(start_child([=] { CHECK(is_filled_with(pages, kPagesBytes, 0)); })));
  })));
  memset(pages, 9, kPagesBytes);
  CHECK_CALL(madvise(pages, kPagesBytes, MADV_KEEPONFORK));
  CHECK(succeeds(start_child([=] { CHECK(is_filled_with(pages, kPagesBytes, 9)); })));
}
