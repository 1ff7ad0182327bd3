// behaviour/ has one small process for each promise that the preloaded library makes. It depends on
// support/, and sees the library only from outside. All but glibc/ also run on musl.
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "support/leak.h"
#include "support/process.h"

using namespace test;

namespace {

constexpr size_t kImpossibleSizes[] = {SIZE_MAX,     SIZE_MAX - 15,    SIZE_MAX - 4095,
                                       SIZE_MAX / 2, SIZE_MAX / 2 + 1, size_t{1} << 47};
constexpr size_t kSizeOfEachKind[] = {1, 1000, 20000, 100 * kKiB, 3 * kMiB, 80 * kMiB};

template <typename Call>
bool fails_with_enomem(Call call) {
  errno = 0;
  return call() == nullptr && errno == ENOMEM;
}

}  // namespace

TEST(the_whole_family_is_ours) {
  char names[] =
      "malloc free calloc realloc reallocarray memalign aligned_alloc posix_memalign valloc "
      "pvalloc malloc_usable_size malloc_trim mallinfo mallinfo2 cfree free_sized "
      "mallopt malloc_stats "
      "free_aligned_sized _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t "
      "_ZnwmSt11align_val_t _ZnamSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t "
      "_ZnamSt11align_val_tRKSt9nothrow_t _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t "
      "_ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t "
      "_ZdaPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t "
      "_ZdaPvSt11align_val_tRKSt9nothrow_t";
  for (char* rest = names; rest != nullptr;) {
    const char* name = strsep(&rest, " ");
    Dl_info found{};
    CHECK_THAT(dladdr(dlsym(RTLD_DEFAULT, name), &found) != 0 &&
                   strstr(found.dli_fname, "liboakum.so") != nullptr,
               "%s is not ours", name);
  }
}

TEST(even_the_smallest_requests_are_distinct_and_aligned_to_16) {
  void* previous = nullptr;
  for (size_t count = 0; count < 1000; ++count) {
    void* object = malloc(opaque(count % 10));
    CHECK(object != nullptr && object != previous && address_of(object) % 16 == 0);
    free(previous);
    previous = object;
  }
  free(previous);
}

TEST(null_has_no_size_and_may_be_freed) {
  free(nullptr);
  CHECK(malloc_usable_size(nullptr) == 0);
}

TEST(impossible_sizes_fail_with_enomem) {
  auto* pvalloc = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_DEFAULT, "pvalloc"));
  for (const size_t known : kImpossibleSizes) {
    const size_t bytes = opaque(known);
    CHECK(fails_with_enomem([=] { return malloc(bytes); }));
    CHECK(fails_with_enomem([=] { return calloc(1, bytes); }));
    CHECK(fails_with_enomem([=] { return memalign(kMiB, bytes); }));
    CHECK(fails_with_enomem([=] { return aligned_alloc(64, bytes); }));
    CHECK(fails_with_enomem([=] { return valloc(bytes); }));
    CHECK(fails_with_enomem([=] { return pvalloc(bytes); }));
    void* result = nullptr;
    CHECK(posix_memalign(&result, 64, bytes) == ENOMEM && result == nullptr);
  }
}

TEST(a_product_that_overflows_fails_with_enomem) {
  const size_t wraps_to_16 = opaque(SIZE_MAX / 16 + 2);
  CHECK(fails_with_enomem([=] { return calloc(wraps_to_16, 16); }));
  CHECK(fails_with_enomem([=] { return reallocarray(nullptr, 16, wraps_to_16); }));
}

TEST(a_failed_realloc_leaves_the_object_alone) {
  for (const size_t bytes : kSizeOfEachKind) {
    auto* object = static_cast<char*>(malloc(bytes));
    object[bytes - 1] = 'x';
    for (const size_t impossible : kImpossibleSizes) {
      CHECK(fails_with_enomem([=] { return realloc(opaque(object), opaque(impossible)); }));
      CHECK(object[bytes - 1] == 'x' && malloc_usable_size(object) >= bytes);
    }
    free(object);
  }
}

TEST(realloc_to_zero_does_what_this_libc_does) {
  for (const size_t bytes : kSizeOfEachKind) {
    void* result = realloc(malloc(bytes), opaque(0));
#ifdef __GLIBC__
    CHECK(result == nullptr);
#else
    CHECK(result != nullptr);
#endif
    free(result);
  }
}

TEST(posix_memalign_refuses_a_bad_alignment) {
  constexpr size_t kBadAlignments[] = {0, 1, 4, 24, 4097, SIZE_MAX};
  for (const size_t alignment : kBadAlignments) {
    void* result = nullptr;
    CHECK(posix_memalign(&result, opaque(alignment), 8) == EINVAL && result == nullptr);
  }
}

TEST(an_impossible_alignment_fails) {
  for (int shift = 47; shift < 64; ++shift) {
    CHECK(fails_with_enomem([=] { return memalign(size_t{1} << shift, 8); }));
  }
}

TEST_WITH(calls_that_succeed_leave_errno_alone, SPILL_AT_ONCE) {
  Leak(1000, [](size_t bytes) {
    errno = EDOM;
    void* object = malloc(bytes);
    CHECK(errno == EDOM);
    return object;
  }).grow_until_watched();
  for (const size_t bytes : kSizeOfEachKind) {
    errno = EDOM;
    free(realloc(calloc(1, bytes), 2 * bytes));
    CHECK(errno == EDOM);
  }
}

TEST(running_out_of_address_space_gives_enomem_and_is_survived) {
  const rlim_t bytes = field_of("/proc/self/status", "VmSize:") * kKiB + 256 * kMiB;
  const rlimit limit{bytes, bytes};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  constexpr size_t kSizes[] = {20000, 100 * kKiB, 3 * kMiB, 40 * kMiB};
  static void* objects[16384];
  for (const size_t size : kSizes) {
    size_t count = 0;
    errno = 0;
    while ((objects[count] = malloc(size)) != nullptr) CHECK(++count < 16384);
    CHECK(errno == ENOMEM);
    CHECK_THAT(count * size >= 64 * kMiB, "only %zu objects of %zu bytes fitted", count, size);
    while (count != 0) free(objects[--count]);
  }
}
