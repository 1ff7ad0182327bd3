// System calls on pages that a program has cut out of an object by hand.
#include <stdlib.h>
#include <sys/mman.h>

#include "hazards/hazard.h"
#include "support/stats.h"

using namespace test;

TEST(discarded_and_once_protected_pages_of_the_fast_heap_can_be_used_again) {
  for (size_t bytes = 3 * kPagesBytes; bytes < 64 * kMiB; bytes *= 4) {
    auto* object = static_cast<uint8_t*>(memset(malloc(bytes), 1, bytes));
    uint8_t* pages = aligned_by_hand(object);
    CHECK_CALL(madvise(pages, kPagesBytes, MADV_DONTNEED));
    CHECK(pages[-1] == 1 && is_filled_with(pages, kPagesBytes, 0));
    CHECK_CALL(mprotect(pages, kPagesBytes, PROT_NONE));
    CHECK_CALL(mprotect(pages, kPagesBytes, PROT_READ | PROT_WRITE));
    object = static_cast<uint8_t*>(realloc(object, 2 * bytes));
    CHECK(object[0] == 1 && object[bytes - 1] == 1);
    free(object);
    void* again = opaque(calloc(2, bytes));
    CHECK(is_filled_with(again, 2 * bytes, 0));
    free(again);
  }
}

TEST_WITH(pages_keep_their_bytes_while_they_are_inaccessible, SPILL_AT_ONCE) {
  Leak leak(3 * kPagesBytes);
  leak.grow_until_watched();
  uint8_t* pages = aligned_by_hand(leak.newest());
  CHECK_CALL(mprotect(pages, kPagesBytes, PROT_NONE));
  leak.grow_until_spilled();
  fork_once();
  CHECK_CALL(mprotect(pages, kPagesBytes, PROT_READ | PROT_WRITE));
  check_child_can_rewrite(leak);
}

TEST_WITH(code_in_watched_pages_can_be_run, SPILL_AT_ONCE) {
#ifdef __x86_64__
  constexpr uint8_t kReturn42[] = {0xb8, 42, 0, 0, 0, 0xc3};
#else
  constexpr uint32_t kReturn42[] = {0x5280'0540, 0xd65f'03c0};
#endif
  auto* code = static_cast<char*>(memcpy(watched_pages(), kReturn42, sizeof kReturn42));
  CHECK_CALL(mprotect(code, kPagesBytes, PROT_READ | PROT_EXEC));
  __builtin___clear_cache(code, code + sizeof kReturn42);
  Leak(1000).grow_until_spilled();
  fork_once();
  CHECK(reinterpret_cast<int (*)()>(code)() == 42);
}

TEST_WITH(watched_pages_stay_out_of_core_dumps_after_a_fork, SPILL_AT_ONCE) {
  uint8_t* pages = watched_pages();
  CHECK_CALL(madvise(pages, kPagesBytes, MADV_DONTDUMP));
  fork_once();
  CHECK(mapping_has_flag(pages, " dd"));
}

// As garbage collectors and coroutine libraries clear a range.
TEST_WITH(fresh_pages_mapped_over_watched_ones_keep_what_is_written_there, SPILL_AT_ONCE) {
  uint8_t* pages = watched_pages();
  CHECK(mmap(pages, kPagesBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0) == pages);
  memset(pages, 0xff, kPagesBytes);
  Leak(1000).grow_until_spilled();
  fork_once();
  CHECK(is_filled_with(pages, kPagesBytes, 0xff));
}
