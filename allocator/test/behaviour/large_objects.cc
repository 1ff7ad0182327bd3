// What large objects cost, in page faults and in RAM.
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/random.h"
#include "support/stats.h"

using namespace test;

namespace {

constexpr size_t kPageBytes = 4 * kKiB;

uint8_t* touch(void* object, size_t bytes) {
  CHECK(object != nullptr);
  auto* start = static_cast<uint8_t*>(opaque(object));
  for (size_t offset = 0; offset < bytes; offset += kPageBytes) start[offset] = 1;
  return opaque(start);
}

uint8_t* touched(size_t bytes) { return touch(malloc(bytes), bytes); }

long faults() {
  rusage usage{};
  CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
  return usage.ru_minflt;
}

// The cache opens once the keeper has seen how much room there is.
void start_keeper() {
  grow_heap();
  next_totals();
}

// A few objects are sampled, and have a mapping of their own that is never reused.
template <typename Attempt>
bool mostly(Attempt succeeds) {
  int in_a_row = 0;
  for (int attempt = 0; attempt < 40 && in_a_row < 3; ++attempt) {
    in_a_row = succeeds() ? in_a_row + 1 : 0;
  }
  return in_a_row == 3;
}

// musl has no malloc_trim to link to.
void empty_cache() { reinterpret_cast<int (*)(size_t)>(dlsym(RTLD_DEFAULT, "malloc_trim"))(0); }

// Leaves a buffer of that size in the cache.
void fill_cache(size_t bytes) {
  CHECK(mostly([=] {
    free(touched(bytes));
    return anonymous_bytes() > bytes;
  }));
}

void check_grows_clear_of_a_hole(size_t first_bytes, size_t step_bytes) {
  start_keeper();
  CHECK(mostly([=] {
    free(touched(24 * kMiB));
    uint8_t* hole = touched(3 * kMiB);
    uint8_t* neighbour = touched(3 * kMiB);
    free(hole);
    void* buffer = touched(first_bytes);
    for (size_t bytes = first_bytes; bytes < 2 * kMiB;) {
      buffer = opaque(&realloc)(buffer, bytes += step_bytes);
    }
    void* grown = opaque(&realloc)(buffer, 8 * kMiB);
    free(grown);
    free(neighbour);
    return grown == buffer;
  }));
}

// glibc unmaps such a buffer, and with it all that the program has done to its pages.
void check_is_undone_by_free(void (*alter)(uint8_t* page, size_t bytes)) {
  start_keeper();
  for (size_t bytes = 24 * kMiB; bytes > kMiB; bytes /= 12) {
    uint8_t* buffer = touched(bytes);
    alter(buffer + kMiB - address_of(buffer) % (64 * kKiB), 64 * kKiB);
    free(buffer);
    buffer = touched(bytes);
    CHECK(
        succeeds(start_child([=] { CHECK(is_filled_with(memset(buffer, 2, bytes), bytes, 2)); })));
  }
}

}  // namespace

TEST(buffers_that_come_and_go_cause_no_page_faults) {
  start_keeper();
  Random random = Random::seeded();
  CHECK(mostly([&] {
    const long before = faults();
    free(touched(24 * kMiB));
    for (int count = 0; count < 4; ++count) free(touched(random.between(kMiB, 24 * kMiB)));
    return faults() - before < 16;
  }));
}

TEST(buffers_of_ever_larger_sizes_share_their_pages) {
  start_keeper();
  CHECK(mostly([] {
    empty_cache();
    const long before = faults();
    for (size_t bytes = 17 * kMiB; bytes <= 24 * kMiB; bytes += kMiB) free(touched(bytes));
    return faults() - before < static_cast<long>(96 * kMiB / kPageBytes);
  }));
}

TEST(buffers_that_grow_and_go_cause_no_page_faults) {
  start_keeper();
  CHECK(mostly([] {
    const long before = faults();
    void* buffer = nullptr;
    for (size_t bytes = 64 * kKiB; bytes < 12 * kMiB; bytes += bytes / 2) {
      buffer = touch(realloc(buffer, bytes), bytes);
    }
    free(buffer);
    return faults() - before < 16;
  }));
}

TEST(a_growing_buffer_passes_over_a_hole_that_would_hem_it_in) {
  check_grows_clear_of_a_hole(kPageBytes, 2 * kMiB);
}

TEST(a_growing_buffer_leaves_such_a_hole_while_a_copy_is_cheap) {
  check_grows_clear_of_a_hole(900 * kKiB, 1200 * kKiB);
}

TEST(a_growing_buffer_leaves_it_in_small_steps_too) {
  check_grows_clear_of_a_hole(900 * kKiB, kPageBytes);
}

TEST(other_objects_leave_a_growing_buffer_its_room) {
  start_keeper();
  CHECK(mostly([] {
    uint8_t* second_region = touched(24 * kMiB);
    free(touched(24 * kMiB));
    free(second_region);
    void* buffer = opaque(&realloc)(touched(kPageBytes), 2 * kMiB);
    uint8_t* other = touched(15 * kMiB);
    void* grown = opaque(&realloc)(buffer, 12 * kMiB);
    free(grown);
    free(other);
    return grown == buffer;
  }));
}

TEST(a_growing_buffer_yields_its_room_when_addresses_run_out) {
  start_keeper();
  void* buffer = nullptr;
  CHECK(mostly([&] {
    free(buffer);
    empty_cache();
    uint8_t* cached = touched(30 * kMiB);
    const uintptr_t start = reinterpret_cast<uintptr_t>(cached) - kMiB;
    free(cached);
    buffer = opaque(&realloc)(touched(kPageBytes), 2 * kMiB);
    return reinterpret_cast<uintptr_t>(buffer) - start < 2 * kMiB;
  }));
  const rlim_t bytes = field_of("/proc/self/status", "VmSize:") * kKiB + 4 * kMiB;
  const rlimit limit{bytes, bytes};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  free(touch(opaque(&realloc)(touched(kPageBytes), 20 * kMiB), 20 * kMiB));
  free(buffer);
}

TEST(a_buffer_that_outgrows_the_cache_gives_back_the_pages_that_it_took) {
  start_keeper();
  const auto grow_to = [](size_t most_bytes) {
    void* buffer = nullptr;
    for (size_t bytes = 2 * kMiB; bytes <= most_bytes; bytes += 2 * kMiB) {
      buffer = touch(realloc(buffer, bytes), bytes);
    }
    free(buffer);
  };
  CHECK(mostly([&] {
    grow_to(24 * kMiB);
    grow_to(40 * kMiB);
    const long before = faults();
    grow_to(24 * kMiB);
    return faults() - before < 16;
  }));
}

TEST(the_cache_goes_back_to_the_kernel_by_itself) {
  start_keeper();
  fill_cache(24 * kMiB);
  CHECK(eventually([] { return anonymous_bytes() < 12 * kMiB; }));
}

TEST(a_forked_child_does_not_keep_the_cache) {
  start_keeper();
  fill_cache(24 * kMiB);
  CHECK(succeeds(start_child([] { CHECK(anonymous_bytes() < 12 * kMiB); })));
}

TEST(the_cache_does_not_raise_the_peak) {
  start_keeper();
  const uint64_t before = anonymous_bytes();
  fill_cache(24 * kMiB);
  touched(40 * kMiB);
  CHECK(anonymous_bytes() < before + 43 * kMiB);
}

TEST_WITH(a_process_that_is_short_caches_no_mapping, "OAKUM_MODE=observe OAKUM_MEMORY_TARGET=1") {
  start_keeper();
  const uint64_t before = anonymous_bytes();
  for (int count = 0; count < 5; ++count) {
    free(touched(24 * kMiB));
    CHECK(anonymous_bytes() < before + 2 * kMiB);
  }
}

TEST(a_large_table_from_the_cache_is_zero_and_takes_no_ram) {
  start_keeper();
  fill_cache(24 * kMiB);
  for (int count = 0; count < 5; ++count) {
    void* table = opaque(calloc(1, 20 * kMiB + 1));
    uint8_t resident[20 * kMiB / kPageBytes] = {};
    auto* page = static_cast<uint8_t*>(table) - address_of(table) % getpagesize();
    CHECK(mincore(page, 20 * kMiB, resident) == 0 && is_filled_with(resident, sizeof resident, 0));
    CHECK(is_filled_with(table, 20 * kMiB + 1, 0));
  }
}

// A sampled object is never reused.
TEST_WITH(a_guard_page_goes_with_its_buffer, "OAKUM_USAGE=false") {
  check_is_undone_by_free(
      [](uint8_t* page, size_t bytes) { CHECK(mprotect(page, bytes, PROT_NONE) == 0); });
}

TEST_WITH(advice_against_forks_goes_with_its_buffer, "OAKUM_USAGE=false") {
  check_is_undone_by_free(
      [](uint8_t* page, size_t bytes) { CHECK(madvise(page, bytes, MADV_DONTFORK) == 0); });
}

// A copy would bring every page of the target into RAM.
TEST(realloc_moves_a_hemmed_in_buffer_without_copying_it) {
  start_keeper();
  CHECK(mostly([] {
    constexpr size_t kBytes = 2 * kMiB + 100;
    uint8_t* buffer = touch(opaque(&malloc)(kBytes), 1);
    buffer[kBytes - 1] = 2;
    touch(opaque(&malloc)(kBytes), 1);
    const long before = faults();
    auto* grown = static_cast<uint8_t*>(opaque(&realloc)(buffer, 8 * kMiB));
    const bool was_cheap = faults() - before < 16;
    CHECK(grown[0] == 1 && grown[kBytes - 1] == 2 && malloc_usable_size(grown) >= 8 * kMiB);
    return was_cheap && grown != buffer;
  }));
}

// A sampled object would be copied, and prove nothing.
TEST_WITH(moving_a_locked_buffer_leaves_its_neighbour_locked, "OAKUM_USAGE=false") {
  start_keeper();
  uint8_t* buffers[32];
  for (uint8_t*& buffer : buffers) buffer = touch(malloc(kMiB), 1);
  int pairs = 0;
  for (size_t index = 0; index < 32; index += 2) {
    if (buffers[index] + kMiB != buffers[index + 1]) continue;
    ++pairs;
    if (mlock(buffers[index], 2 * kMiB) != 0) skip("memory cannot be locked");
    // A remapping would take the lock along, and most kernels would then unlock the neighbour.
    CHECK(!mapping_has_flag(opaque(&realloc)(buffers[index], 2 * kMiB), " lo"));
    CHECK(mapping_has_flag(buffers[index + 1], " lo"));
    CHECK(munlockall() == 0);
  }
  CHECK(pairs != 0);
}

TEST(large_buffers_start_at_many_offsets_in_a_page_and_keep_their_bytes) {
  uint64_t offsets = 0;
  for (uint8_t count = 1; count <= 64; ++count) {
    constexpr size_t kBytes = 32 * kKiB + 20;
    void* buffer = opaque(&malloc)(kBytes);
    const size_t usable = malloc_usable_size(buffer);
    CHECK(usable >= kBytes && (address_of(buffer) + usable) % kPageBytes == 0);
    offsets |= uint64_t{1} << address_of(buffer) % kPageBytes / 64;
    if (count % 4 != 0) continue;
    CHECK(is_filled_with(opaque(&realloc)(opaque(&memset)(buffer, count, usable), 64 * kKiB),
                         usable, count));
  }
  CHECK(__builtin_popcountll(offsets) >= 16);
}

TEST(freeing_the_page_that_a_large_buffer_starts_in_aborts) {
  check_aborts("invalid pointer", [] {
    const uintptr_t buffer = address_of(opaque(&malloc)(32 * kKiB + 20));
    free(reinterpret_cast<void*>(buffer - buffer % kPageBytes));
  });
}

// As zlib's buffers do: each is written to in small part, and lands where a full one was.
TEST(a_leak_does_not_keep_the_pages_of_earlier_buffers) {
  constexpr size_t kBytes = 64 * kKiB;
  start_keeper();
  const auto leak_one = [] {
    free(touched(kBytes));
    uint8_t* leaked = touch(malloc(kBytes), 1);
    sleep_ms(10);
    uint8_t resident[kBytes / kPageBytes] = {};
    CHECK(mincore(leaked, kBytes, resident) == 0);
    return (resident[1] & 1) == 0;
  };
  int lean_in_a_row = 0;
  for (int count = 0; count < 2000 && lean_in_a_row < 50; ++count) {
    lean_in_a_row = leak_one() ? lean_in_a_row + 1 : 0;
  }
  CHECK(lean_in_a_row == 50);
}
