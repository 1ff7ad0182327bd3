// The programs here print what the profile must say of their chunks, and exact_test.go compares.
// Each chunk has a size of its own, by which it is found. Include this in one file of a program.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define UNSEEN __attribute__((noinline, unused, no_sanitize("thread")))

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

// Counts, and then the touched range. ANY stands for any count but 0.
#define ANY (-1)
#define EXPECT(chunk, reads, writes, start, end) \
  expect(__LINE__, chunk, "private", reads, writes, start, end)
#define EXPECT_SHARED(chunk, reads, writes, start, end) \
  expect(__LINE__, chunk, "shared", reads, writes, start, end)
// Code without hooks may have used it, so the profile must claim nothing.
#define EXPECT_UNKNOWN(chunk) expect(__LINE__, chunk, "unknown", 0, 0, 0, 0)

enum { kPage = 4096, kMostChunks = 400 };

static struct {
  const volatile void* start;
  size_t bytes;
} entered[kMostChunks];
static int entered_count;
static volatile uintptr_t sink;

// The size for the next chunk that is entered.
static inline size_t own_size(size_t least) { return least + 1 + (size_t)entered_count * 2; }

// Also hides from the compiler where the pointer came from.
static UNSEEN char* enter(void* chunk, size_t bytes) {
  CHECK(chunk != NULL && entered_count < kMostChunks);
  entered[entered_count].start = chunk;
  entered[entered_count++].bytes = bytes;
  __asm__ volatile("" : "+r"(chunk));
  return (char*)chunk;
}

static __attribute__((noinline, unused)) char* fresh(void) {
  return enter(malloc(own_size(1000)), own_size(1000));
}

// A chunk that holds text, with no access on its record: the runtime looks for unseen writes only
// up to a chunk's first whole page.
static UNSEEN char* holding(const char* text) {
  void* memory = NULL;
  CHECK(posix_memalign(&memory, kPage, own_size(kPage)) == 0);
  volatile char* chunk = enter(memory, own_size(kPage));
  for (int i = 0; i < kPage; ++i) chunk[i] = *text != '\0' ? *text++ : '\0';
  return (char*)chunk;
}

static inline void expect(int line, const volatile void* chunk, const char* state, long reads,
                          long writes, size_t start, size_t end) {
  int at = entered_count - 1;
  while (at >= 0 && entered[at].start != chunk) --at;
  CHECK(at >= 0);
  printf("%d %zu %s %ld %ld %zu %zu\n", line, entered[at].bytes, state, reads, writes, start, end);
}
