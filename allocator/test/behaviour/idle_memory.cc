// Freed memory goes back to the kernel without any further call from the program.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support/leak.h"
#include "support/process.h"

using namespace test;

// So that all of it is anonymous memory, which the kernel counts for us.
#define FAST_HEAP_ONLY "OAKUM_MODE=observe"

namespace {

constexpr size_t kBurstBytes = 48 * kMiB;
constexpr size_t kSizes[] = {64, 4000, 200 * kKiB};

struct Node {
  Node* next;
};

Node* burst;
uint64_t bytes_before;

void* allocate_burst(void* = nullptr) {
  bytes_before = anonymous_bytes();
  for (const size_t size : kSizes) {
    for (size_t bytes = 0; bytes < kBurstBytes / 3; bytes += size) {
      auto* node = static_cast<Node*>(memset(malloc(size), 1, size));
      node->next = burst;
      burst = node;
    }
  }
  CHECK(anonymous_bytes() >= bytes_before + kBurstBytes / 10 * 9);
  return nullptr;
}

void* free_burst(void* = nullptr) {
  while (Node* node = burst) {
    burst = node->next;
    free(node);
  }
  return nullptr;
}

bool burst_is_gone() { return anonymous_bytes() < bytes_before + kBurstBytes / 10; }

}  // namespace

TEST_WITH(idle_memory_goes_back_to_the_kernel, FAST_HEAP_ONLY) {
  allocate_burst();
  free_burst();
  CHECK(eventually(burst_is_gone));
}

TEST_WITH(it_goes_back_when_another_thread_frees_it_while_its_owner_sleeps, FAST_HEAP_ONLY) {
  static const Gate allocated;
  start_thread([](void*) -> void* {
    allocate_burst();
    allocated.open();
    for (;;) pause();
  });
  allocated.await();
  free_burst();
  CHECK(eventually(burst_is_gone));
}

TEST_WITH(it_goes_back_when_its_owner_has_ended, FAST_HEAP_ONLY) {
  pthread_join(start_thread(allocate_burst), nullptr);
  pthread_join(start_thread(free_burst), nullptr);
  CHECK(eventually(burst_is_gone));
}

TEST_WITH(it_goes_back_in_a_forked_child, FAST_HEAP_ONLY) {
  allocate_burst();
  CHECK(succeeds(start_child([] {
    free_burst();
    CHECK(eventually(burst_is_gone));
  })));
}

TEST_WITH(malloc_trim_gives_it_back_at_once, FAST_HEAP_ONLY) {
  auto* trim = reinterpret_cast<int (*)(size_t)>(dlsym(RTLD_DEFAULT, "malloc_trim"));
  allocate_burst();
  free_burst();
  trim(0);
  CHECK(burst_is_gone());
}

TEST_WITH(a_locked_page_holds_back_only_its_neighbours, FAST_HEAP_ONLY " OAKUM_USAGE=false") {
  auto* trim = reinterpret_cast<int (*)(size_t)>(dlsym(RTLD_DEFAULT, "malloc_trim"));
  opaque(malloc(12 * kMiB));  // so that the next region is a large one
  const uint64_t before = anonymous_bytes();
  void* secrets[256];
  for (void*& secret : secrets) secret = memset(malloc(16 * kKiB), 1, 16 * kKiB);
  void* buffer = memset(malloc(16 * kMiB), 1, 16 * kMiB);
  if (mlock(secrets[128], 1) != 0) skip("memory cannot be locked");
  for (void* secret : secrets) free(secret);
  free(buffer);
  trim(0);
  CHECK(anonymous_bytes() < before + 6 * kMiB);
  for (int count = 0; count < 64; ++count)
    CHECK(is_filled_with(calloc(1, 64 * kKiB), 64 * kKiB, 0));
}

TEST_WITH(threads_that_come_and_go_leave_nothing_behind, FAST_HEAP_ONLY) {
  const uint64_t before = anonymous_bytes();
  const auto use_every_class = [](void*) -> void* {
    for (size_t size = 16; size <= 32 * kKiB; size += size / 4) free(memset(malloc(size), 1, size));
    return nullptr;
  };
  for (int count = 0; count < 500; ++count) pthread_join(start_thread(use_every_class), nullptr);
  CHECK(eventually([=] { return anonymous_bytes() < before + 2 * kMiB; }));
}
