// Real tables are checked against real interpreters, in agent/test/scripts. These are damaged ones.
#include "runtimes/python_line_tables.h"

#include <sys/mman.h>

#include "support/random.h"

using namespace oakum::runtimes::python;

TEST(any_bytes_give_a_line_and_are_not_read_past_their_end) {
  constexpr size_t kPage = 65536;
  auto* pages = static_cast<uint8_t*>(
      mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(mprotect(pages + kPage, kPage, PROT_NONE) == 0);
  test::Random random = test::Random::seeded();
  for (int round = 0; round < 200'000; ++round) {
    const size_t size = random.next() % 24;
    uint8_t* table = pages + kPage - size;
    for (size_t index = 0; index < size; ++index) table[index] = random.next();
    const size_t offset = random.next() % 4000;
    for (const auto line_of : {line_in_lnotab, line_in_ranges, line_in_locations}) {
      // Every format holds steps, so the first line only shifts the answer.
      CHECK(line_of({table, size}, 1000, offset) - line_of({table, size}, 0, offset) == 1000);
    }
  }
}
