// Allocation at the times when the loader and libc are least ready for it.
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

extern "C" void* object_from_constructor();

TEST_WITH(allocation_works_before_constructors_and_after_destructors, SPILL_AT_ONCE) {
  CHECK(malloc_usable_size(object_from_constructor()) == 1024);  // our size class, and not libc's
  CHECK(is_filled_with(object_from_constructor(), 1000, 'x'));
  Leak(1000).grow_until_watched();
}

TEST(allocation_works_in_the_last_destructors_of_a_thread) {
  static pthread_key_t key;
  static int rounds;
  const auto allocate_again = [](void* object) {
    free(object);
    free(realloc(malloc(100), 100 * kKiB));
    if (++rounds < 3) pthread_setspecific(key, calloc(1, 100));
  };
  CHECK(pthread_key_create(&key, allocate_again) == 0);
  const auto body = [](void*) -> void* {
    pthread_setspecific(key, malloc(100));
    return nullptr;
  };
  pthread_join(start_thread(body), nullptr);
  CHECK(rounds == 3);
}

TEST(dlsym_may_make_a_threads_first_allocation) {
  const auto fail_to_find = [](void*) -> void* {
    CHECK(dlsym(RTLD_NEXT, "no_such_function") == nullptr && dlerror() != nullptr);
    return nullptr;
  };
  pthread_join(start_thread(fail_to_find), nullptr);
}

TEST_WITH(a_leak_is_found_while_another_thread_holds_the_loaders_lock, SPILL_AT_ONCE) {
  const auto hold_lock = [](dl_phdr_info*, size_t, void*) {
    const auto leak = [](void*) -> void* {
      Leak(1000).grow_until_watched();
      return nullptr;
    };
    pthread_join(start_thread(leak), nullptr);
    return 1;
  };
  CHECK(dl_iterate_phdr(hold_lock, nullptr) == 1);
}

TEST_WITH(a_leak_is_found_in_a_library_that_is_opened_late, SPILL_AT_ONCE) {
  grow_heap();
  next_totals();
  void* library = dlopen("c_library.so", RTLD_NOW);
  CHECK_THAT(library != nullptr, "%s", dlerror());
  Leak leak(1000, reinterpret_cast<Leak::Allocate>(dlsym(library, "plugin_allocate")));
  leak.grow_until_spilled();
  dlclose(library);
  Leak(2000).grow_until_spilled();
  CHECK(leak.is_intact());
}

TEST_WITH(two_callers_of_a_deep_library_are_two_sites, SPILL_AT_ONCE) {
  void* library = dlopen("c_library.so", RTLD_NOW);
  CHECK_THAT(library != nullptr, "%s", dlerror());
  const auto allocate = reinterpret_cast<Leak::Allocate>(dlsym(library, "plugin_allocate_deeply"));
  Leak(1000, allocate).grow_until_watched();
  for (int count = 0; count < 1000; ++count) {
    void* healthy = allocate(1000);
    CHECK(backing_of(healthy) != Backing::kSharedSpillFile);
    free(healthy);
  }
}
