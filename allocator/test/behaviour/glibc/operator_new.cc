// The library has no C++ runtime of its own, yet operator new must fail as the standard says.
#include <malloc.h>
#include <sys/resource.h>

#include <new>

#include "support/process.h"

using namespace test;

namespace {

constexpr std::align_val_t kPage{4096};

size_t too_much() { return opaque(SIZE_MAX / 4); }

bool throws_bad_alloc(void* (*allocate)()) {
  try {
    allocate();
  } catch (const std::bad_alloc&) {
    return true;
  }
  return false;
}

void check_nothrow_forms_give_null() {
  CHECK(operator new(too_much(), std::nothrow) == nullptr);
  CHECK(operator new[](too_much(), std::nothrow) == nullptr);
  CHECK(operator new(too_much(), kPage, std::nothrow) == nullptr);
  CHECK(operator new[](too_much(), kPage, std::nothrow) == nullptr);
}

}  // namespace

TEST(every_throwing_form_throws_bad_alloc) {
  CHECK(throws_bad_alloc([] { return operator new(too_much()); }));
  CHECK(throws_bad_alloc([] { return operator new[](too_much()); }));
  CHECK(throws_bad_alloc([] { return operator new(too_much(), kPage); }));
  CHECK(throws_bad_alloc([] { return operator new[](too_much(), kPage); }));
}

TEST(every_nothrow_form_gives_null) { check_nothrow_forms_give_null(); }

TEST(nothrow_forms_call_the_new_handler_and_catch_what_it_throws) {
  static int calls;
  std::set_new_handler([] {
    ++calls;
    throw std::bad_alloc();
  });
  check_nothrow_forms_give_null();
  CHECK(calls == 4);
}

TEST(new_succeeds_once_its_handler_has_made_room) {
  constexpr size_t kBytes = 256 * kMiB;
  static void* reserve = malloc(kBytes);
  const rlim_t room = field_of("/proc/self/status", "VmSize:") * kKiB + kBytes / 2;
  const rlimit limit{room, room};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  std::set_new_handler([] {
    CHECK(reserve != nullptr);
    free(reserve);
    reserve = nullptr;
  });
  operator delete(operator new(kBytes));
  CHECK(reserve == nullptr);
}

TEST(every_form_of_delete_frees_what_its_new_allocated) {
  const size_t before = mallinfo2().uordblks;
  for (size_t bytes = 0; bytes < kMiB; bytes = 3 * bytes + 1) {
    const auto aligned = [](void* object) {
      CHECK(object != nullptr && address_of(object) % static_cast<size_t>(kPage) == 0);
      return object;
    };
    operator delete(operator new(bytes));
    operator delete(operator new(bytes), bytes);
    operator delete(operator new(bytes, std::nothrow), std::nothrow);
    operator delete[](operator new[](bytes));
    operator delete[](operator new[](bytes), bytes);
    operator delete[](operator new[](bytes, std::nothrow), std::nothrow);
    operator delete(aligned(operator new(bytes, kPage)), kPage);
    operator delete(aligned(operator new(bytes, kPage)), bytes, kPage);
    operator delete(aligned(operator new(bytes, kPage, std::nothrow)), kPage, std::nothrow);
    operator delete[](aligned(operator new[](bytes, kPage)), kPage);
    operator delete[](aligned(operator new[](bytes, kPage)), bytes, kPage);
    operator delete[](aligned(operator new[](bytes, kPage, std::nothrow)), kPage, std::nothrow);
  }
  CHECK(mallinfo2().uordblks == before);
}
