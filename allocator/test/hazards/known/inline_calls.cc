// System calls that bypass libc, which no preloaded library can see.
#include <signal.h>
#include <sys/mman.h>

#include "hazards/hazard.h"
#include "os/syscall.h"

using namespace test;

TEST_WITH(an_inline_clone_gives_the_child_its_own_view, SPILL_AT_ONCE) {
  Leak leak(1000);
  leak.grow_until_watched();
  const long child = oakum::os::call(SYS_clone, SIGCHLD);
  if (child == 0) {
    leak.rewrite(1);
    _exit(0);
  }
  CHECK(succeeds(child));
  CHECK_THAT(leak.is_intact(), "the child's writes reached the parent");
}

TEST_WITH(an_inline_madvise_dontneed_gives_zeroes, SPILL_AT_ONCE) {
  uint8_t* pages = watched_pages();
  CHECK(oakum::os::call(SYS_madvise, pages, kPagesBytes, MADV_DONTNEED) == 0);
  CHECK(is_filled_with(pages, kPagesBytes, 0));
}
