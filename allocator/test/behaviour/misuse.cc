// A bad free ends the program with a message, before it can corrupt the heap.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "support/leak.h"
#include "support/process.h"

using namespace test;

namespace {

void check_aborts(const char* message, void (*misuse)()) {
  const Outcome outcome = run_in_child(misuse);
  CHECK_THAT(WIFSIGNALED(outcome.wait_status) && WTERMSIG(outcome.wait_status) == SIGABRT &&
                 strstr(outcome.errors, message) != nullptr,
             "wait status %#x, and it said: %s", outcome.wait_status, outcome.errors);
}

void free_twice(void* object) {
  free(opaque(object));
  free(opaque(object));
}

// Through a pointer, which hides the misuse from static analysis.
uint8_t* allocate(size_t bytes) { return static_cast<uint8_t*>(opaque(&malloc)(bytes)); }

uint8_t* watched(size_t bytes) {
  Leak leak(bytes);
  leak.grow_until_watched();
  return leak.newest();
}

constexpr char kDoubleFree[] = "oakum: free(): double free";
constexpr char kInvalidPointer[] = "oakum: free(): invalid pointer";

}  // namespace

TEST(freeing_a_small_object_twice_aborts) {
  check_aborts(kDoubleFree, [] { free_twice(allocate(48)); });
}

TEST(freeing_a_large_object_twice_aborts) {
  check_aborts(kDoubleFree, [] { free_twice(allocate(kMiB)); });
}

TEST(freeing_a_watched_object_twice_aborts) {
  check_aborts(kDoubleFree, [] { free_twice(watched(48)); });
  check_aborts(kDoubleFree, [] { free_twice(watched(100 * kKiB)); });
}

TEST(resizing_a_freed_large_object_aborts) {
  check_aborts(kDoubleFree, [] {
    void* object = allocate(kMiB);
    free(opaque(object));
    free(realloc(opaque(object), 2 * kMiB));
  });
}

TEST(freeing_the_inside_of_a_large_object_aborts) {
  check_aborts(kInvalidPointer, [] { free(allocate(kMiB) + 4096); });
}

TEST(freeing_the_inside_of_a_watched_object_aborts) {
  check_aborts(kInvalidPointer, [] { free(watched(48) + 16); });
  check_aborts(kInvalidPointer, [] { free(watched(100 * kKiB) + 64 * kKiB); });
}
