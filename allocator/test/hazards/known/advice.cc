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
