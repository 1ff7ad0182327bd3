#include "pause/old_pages.h"

#include <string.h>

#include <vector>

#include "support/harness.h"

namespace os = oakum::os;

TEST(a_write_between_the_copy_and_the_remap_is_carried_over) {
  const size_t page = os::page_bytes();
  const uintptr_t start = os::map_anonymous(3 * page);
  auto* bytes = oakum::pointer_to<uint8_t>(start);
  memset(bytes, 1, 3 * page);
  const std::vector<uint8_t> copied(page, 1);
  os::OldPages old_pages;
  if (!old_pages.hold(start, 0b101)) test::skip("vmsplice is not allowed here");

  uint8_t* last = bytes + 2 * page;
  last[5] = last[6] = 2;
  CHECK(os::restore_anonymous(start, 3 * page));
  memset(bytes, 1, 3 * page);
  last[6] = last[7] = 3;

  std::vector<uint8_t> old(2 * page);
  size_t held = 0;
  old_pages.let_go(old.data(), [&](size_t index, const uint8_t*) { held |= 1U << index; });
  CHECK(held == 0b101);
  CHECK(!os::OldPages::carry_over(old.data(), copied.data(), bytes, page));
  CHECK(os::OldPages::carry_over(&old[page], copied.data(), last, page));
  CHECK(last[4] == 1 && last[5] == 2 && last[6] == 3 && last[7] == 3);
}
