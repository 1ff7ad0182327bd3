// Loads and stores, in every kind of chunk.
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "expect.h"

#define AT(Type, chunk, offset) (*(volatile __typeof__(Type)*)((chunk) + (offset)))

typedef char Vector __attribute__((vector_size(16)));
typedef uint32_t Unaligned __attribute__((aligned(1)));

#define READ_AND_WRITE(Type)                     \
  {                                              \
    char* chunk = fresh();                       \
    const Type zero = {0};                       \
    AT(Type, chunk, 64) = zero;                  \
    AT(Type, chunk, 128) = AT(Type, chunk, 64);  \
    AT(Type, chunk, 64) = AT(Type, chunk, 32);   \
    EXPECT(chunk, 2, 3, 32, 128 + sizeof(Type)); \
    free(chunk);                                 \
  }

static void each_width_counts(void) {
  READ_AND_WRITE(uint8_t)
  READ_AND_WRITE(uint16_t)
  READ_AND_WRITE(uint32_t)
  READ_AND_WRITE(uint64_t)
  READ_AND_WRITE(double)
  READ_AND_WRITE(Vector)
  char* chunk = fresh();
  AT(Unaligned, chunk, 13) = 1;
  EXPECT(chunk, 0, 1, 13, 17);
}

static void an_update_is_a_read_and_a_write(void) {
  int* plain = (int*)fresh();
  ++plain[2];
  EXPECT(plain, 1, 1, 8, 12);

  atomic_long* atomic = (atomic_long*)fresh();
  atomic_store(&atomic[1], 5);
  CHECK(atomic_fetch_add(&atomic[1], 2) == 5);
  long guess = 0;
  CHECK(!atomic_compare_exchange_strong(&atomic[1], &guess, 9) && guess == 7);
  CHECK(atomic_compare_exchange_strong(&atomic[1], &guess, 9) && atomic_load(&atomic[1]) == 9);
  EXPECT(atomic, 4, 4, 8, 16);
}

static void a_structure_is_copied_whole(void) {
  struct Block {
    long words[40];
  }* from = (struct Block*)fresh();
  struct Block* to = (struct Block*)fresh();
  to[1] = from[0];
  EXPECT(from, ANY, 0, 0, 320);
  EXPECT(to, 0, ANY, 320, 640);
}

static void neighbours_and_successors_are_kept_apart(void) {
  char* untouched = fresh();
  const size_t bytes = own_size(1000);
  char* middle = fresh();
  char* after = fresh();
  AT(uint8_t, middle, 0) = AT(uint8_t, middle, bytes - 1);
  EXPECT(untouched, 0, 0, 0, 0);
  EXPECT(middle, 1, 1, 0, bytes);
  EXPECT(after, 0, 0, 0, 0);
  free(middle);
  EXPECT(fresh(), 0, 0, 0, 0);
}

// It spans regions of the map, and has both whole pages and parts of pages.
static void a_large_chunk_is_seen_throughout(void) {
  const size_t bytes = own_size((size_t)130 << 20);
  char* chunk = enter(malloc(bytes), bytes);
  for (size_t at = 0; at < 130; ++at) sink = AT(uint8_t, chunk, at << 20);
  AT(uint8_t, chunk, bytes - 1) = 1;
  EXPECT(chunk, 130, 1, 0, bytes);
  free(chunk);
}

static void every_allocator_is_wrapped(void) {
  char* zeroed = enter(calloc(1, own_size(1000)), own_size(1000));
  CHECK(AT(uint8_t, zeroed, 9) == 0);
  EXPECT(zeroed, 1, 0, 9, 10);
  EXPECT(enter(memalign(256, own_size(1000)), own_size(1000)), 0, 0, 0, 0);
  EXPECT(enter(aligned_alloc(64, 6400), 6400), 0, 0, 0, 0);
  EXPECT(enter(valloc(own_size(1000)), own_size(1000)), 0, 0, 0, 0);
  EXPECT(enter(reallocarray(NULL, 1, own_size(1000)), own_size(1000)), 0, 0, 0, 0);
}

static void realloc_copies_one_chunk_to_another(void) {
  char* old = enter(malloc(own_size(2000)), own_size(2000));
  AT(uint8_t, old, 5) = 42;
  sink = SIZE_MAX / 2;
  CHECK(realloc(old, sink) == NULL);
  AT(uint8_t, old, 6) = 43;
  EXPECT(old, 1, 2, 5, 7);
  const size_t bytes = own_size(1000);
  char* shrunk = enter(realloc(old, bytes), bytes);
  CHECK(AT(uint8_t, shrunk, 5) == 42);
  EXPECT(shrunk, 1, 1, 0, bytes);
}

static UNSEEN void write_unseen(volatile char* chunk) { chunk[100] = 1; }

static void a_writer_without_hooks_gives_itself_away(void) {
  char* chunk = fresh();
  write_unseen(chunk);
  sink = AT(uint8_t, chunk, 100);
  EXPECT_UNKNOWN(chunk);
  free(chunk);
}

enum { kThreads = 4, kRounds = 1000000 };
static pthread_barrier_t all_ready;
static char* common;

static void* hammer(void* own) {
  static atomic_long numbered;
  const long number = ++numbered;
  pthread_barrier_wait(&all_ready);
  for (int round = 0; round < kRounds; ++round) {
    AT(long, common, 8 * number) = AT(long, common, 8 * number) + 1;
  }
  AT(uint8_t, *(char**)own, 0) = 1;
  return NULL;
}

static void no_access_of_any_thread_is_lost(void) {
  static char* own[kThreads];
  pthread_t threads[kThreads];
  common = fresh();
  pthread_barrier_init(&all_ready, NULL, kThreads);
  for (int i = 0; i < kThreads; ++i) {
    own[i] = fresh();
    CHECK(pthread_create(&threads[i], NULL, hammer, &own[i]) == 0);
  }
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  EXPECT_SHARED(common, (long)kThreads * kRounds, (long)kThreads * kRounds, 8, 8 + 8 * kThreads);
  EXPECT(own[0], 0, 1, 0, 1);
  sink = AT(uint8_t, own[1], 7);
  EXPECT_SHARED(own[1], 1, 1, 0, 8);
}

int main(void) {
  each_width_counts();
  an_update_is_a_read_and_a_write();
  a_structure_is_copied_whole();
  neighbours_and_successors_are_kept_apart();
  a_large_chunk_is_seen_throughout();
  every_allocator_is_wrapped();
  realloc_copies_one_chunk_to_another();
  a_writer_without_hooks_gives_itself_away();
  no_access_of_any_thread_is_lost();
  return 0;
}
