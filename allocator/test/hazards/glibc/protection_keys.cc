#include <sys/mman.h>

#include "hazards/hazard.h"

using namespace test;

TEST_WITH(pkey_mprotect_outlasts_a_fork, SPILL_AT_ONCE) {
  const int key = pkey_alloc(0, 0);
  if (key < 0) skip("this processor has no protection keys");
  uint8_t* pages = watched_pages();
  CHECK_CALL(pkey_mprotect(pages, kPagesBytes, PROT_READ, key));
  fork_once();
  CHECK(!mapping_has_flag(pages, " wr"));
}
