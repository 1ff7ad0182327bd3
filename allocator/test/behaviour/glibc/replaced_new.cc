// A program may replace only the basic operators. The standard then sends all other forms to them.
#include <stdlib.h>

#include <new>

#include "support/harness.h"

#pragma GCC diagnostic ignored "-Wsized-deallocation"

namespace {

// With a header, so an object that misses either operator cannot go unnoticed.
constexpr size_t kHeaderBytes = 16;

int news;
int deletes;

}  // namespace

__attribute__((noinline)) void* operator new(size_t bytes) {
  auto* block = static_cast<char*>(test::opaque(&malloc)(bytes + kHeaderBytes));
  if (block == nullptr) throw std::bad_alloc();
  ++news;
  return block + kHeaderBytes;
}

__attribute__((noinline)) void operator delete(void* object) noexcept {
  ++deletes;
  free(static_cast<char*>(object) - kHeaderBytes);
}

TEST(array_sized_and_nothrow_forms_reach_the_programs_operators) {
  operator delete(operator new(100), 100);
  operator delete(operator new(100, std::nothrow), std::nothrow);
  operator delete[](operator new[](100));
  operator delete[](operator new[](100), 100);
  operator delete[](operator new[](100, std::nothrow), std::nothrow);
  CHECK(news == 5 && deletes == 5);
}

TEST(nothrow_forms_catch_what_the_programs_operator_throws) {
  CHECK(operator new(test::opaque(SIZE_MAX / 4), std::nothrow) == nullptr);
  CHECK(operator new[](test::opaque(SIZE_MAX / 4), std::nothrow) == nullptr);
}
