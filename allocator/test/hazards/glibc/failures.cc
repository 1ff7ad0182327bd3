// Running out of memory and bad frees, once part of the heap has spilled.
#include <stdlib.h>

#include <new>

#include "hazards/hazard.h"

using namespace test;

namespace {

// Through a pointer, which hides the misuse from static analysis.
void release(void* object) { opaque (&free)(object); }

}  // namespace

TEST_WITH(new_throws_bad_alloc_when_small_objects_have_used_up_the_address_space, SPILL_AT_ONCE) {
  struct Link {
    Link* next;
    char padding[200];
  };
  Leak leak(1000);
  leak.grow_until_spilled();
  set_limit(RLIMIT_AS, field_of("/proc/self/status", "VmSize:") * kKiB + 16 * kMiB);
  static Link* chain;
  try {
    for (size_t count = 0; count < 256 * kMiB / sizeof(Link); ++count) chain = new Link{chain, {}};
    CHECK_THAT(false, "the limit does not hold");
  } catch (const std::bad_alloc&) {
    CHECK(leak.is_intact());
  }
}

TEST_WITH(a_forked_child_that_frees_a_spilled_object_twice_aborts, SPILL_AT_ONCE) {
  static Leak leak(1000);
  leak.grow_until_spilled();
  check_aborts("oakum: free(): double free", [] {
    release(leak.newest());
    release(leak[leak.size() - 2]);
    release(leak.newest());
  });
}

TEST(freeing_what_no_allocator_gave_aborts) {
  check_aborts("free(): invalid pointer", [] {
    alignas(16) static uint8_t zeroes[64];
    release(zeroes + 32);
  });
}

TEST(freeing_a_misaligned_pointer_from_another_thread_aborts) {
  check_aborts("oakum: free(): invalid pointer", [] {
    const auto body = [](void* object) -> void* {
      release(static_cast<uint8_t*>(object) + 1);
      return nullptr;
    };
    pthread_join(start_thread(body, opaque(&malloc)(48)), nullptr);
  });
}
