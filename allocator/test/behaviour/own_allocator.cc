// A program that defines malloc and its nearest kin, but leaves the rest to libc.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/stats.h"

using namespace test;

namespace {

alignas(16) uint8_t arena[64 * kMiB];
size_t used_bytes;
void* last_freed;

bool is_in_arena(const void* object) {
  return address_of(object) - address_of(arena) < sizeof arena;
}

}  // namespace

extern "C" {

void* malloc(size_t bytes) {
  void* object = arena + used_bytes;
  used_bytes += (bytes + 16) / 16 * 16;
  CHECK(used_bytes <= sizeof arena);
  return object;
}

void free(void* object) { last_freed = object; }

void* calloc(size_t count, size_t size) { return malloc(count * size); }

void* realloc(void* object, size_t bytes) {
  return object == nullptr ? malloc(bytes) : memmove(malloc(bytes), object, bytes);
}

}  // extern "C"

SCENARIO(do_nothing) {}

TEST(the_library_says_that_it_stands_aside) {
  const Outcome outcome = run_scenario("do_nothing");
  CHECK(outcome.wait_status == 0 && strstr(outcome.errors, "stands aside") != nullptr);
  CHECK(access(StatsPath(abi::kStoodAsideMarkerName).text, F_OK) == 0);
  CHECK(access(StatsPath(abi::kLoadedMarkerName).text, F_OK) != 0);
}

TEST(it_then_starts_no_thread) {
  Leak(1000).grow(16 * kMiB);
  CHECK(thread_count() == 1);
}

TEST(new_delete_and_reallocarray_then_reach_the_programs_allocator) {
  auto* operator_new = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_DEFAULT, "_Znwm"));
  auto* operator_delete = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, "_ZdlPv"));
  void* object = operator_new(100);
  CHECK(is_in_arena(object));
  operator_delete(object);
  CHECK(last_freed == object);
  CHECK(is_in_arena(reallocarray(nullptr, 10, 10)));
}
