// One case of each finding, and a healthy twin of each. The program keeps its own clock, which the
// runtime then reads, so every time in its profile is as written here however busy the machine is.
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include <atomic>

// Each is a site of its own, even where two have the same code.
#if __has_attribute(noipa)
#define SITE extern "C" __attribute__((noipa))
#else
#define SITE extern "C" __attribute__((noinline))
#endif

namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr size_t kBytes = 65536;
#ifdef REGRESSED
constexpr size_t kLateBytes = 64 * kBytes;
#else
constexpr size_t kLateBytes = kBytes;
#endif
constexpr size_t kBigBytes = 2 << 20;
constexpr int kRounds = 2000;
constexpr int kMany = 5000;
constexpr size_t kSteps = 64;
constexpr size_t kStepBytes = 256;

std::atomic<uint64_t> now_ns;
void* volatile escaped;
volatile char sink;

char* keep(void* chunk) {
  if (chunk == nullptr) abort();
  escaped = chunk;
  return static_cast<char*>(chunk);
}

void fill(volatile char* chunk, size_t bytes) {
  chunk[0] = 0;
  chunk[bytes - 1] = 0;
}

void look(const volatile char* chunk, size_t bytes) {
  sink = chunk[0];  // NOLINT(clang-analyzer-core.uninitialized.Assign): filled by the caller
  sink = chunk[bytes - 1];
}

void use(char* chunk, size_t bytes) {
  fill(chunk, bytes);
  look(chunk, bytes);
}

// An allocation makes the runtime look at the clock. The first look bounds the accesses before it.
void pass(uint64_t seconds) {
  constexpr uint64_t kMoment = kSecond / 2000;
  now_ns += kMoment;
  free(keep(malloc(1)));
  now_ns += seconds * kSecond - kMoment;
  free(keep(malloc(1)));
}

}  // namespace

extern "C" __attribute__((no_sanitize("thread"))) int clock_gettime(clockid_t, timespec* time) {
  const uint64_t now = now_ns + kSecond;
  *time = {static_cast<time_t>(now / kSecond), static_cast<long>(now % kSecond)};
  return 0;
}

SITE void unused() {
  char* chunk = keep(malloc(kBytes));
  pass(50);
  free(chunk);
}

SITE void twin_of_unused() {
  char* chunk = keep(malloc(kBytes));
  fill(chunk, kBytes);
  pass(50);
  look(chunk, kBytes);
  free(chunk);
}

SITE void read_only() {
  char* chunk = keep(calloc(1, kBytes));
  look(chunk, kBytes);
  pass(50);
  look(chunk, kBytes);
  free(chunk);
}

SITE void twin_of_read_only() {
  char* chunk = keep(calloc(1, kBytes));
  look(chunk, kBytes);
  pass(50);
  use(chunk, kBytes);
  free(chunk);
}

SITE void write_only() {
  char* chunk = keep(malloc(kBytes));
  fill(chunk, kBytes);
  pass(50);
  fill(chunk, kBytes);
  free(chunk);
}

SITE void twin_of_write_only() {
  char* chunk = keep(malloc(kBytes));
  fill(chunk, kBytes);
  pass(50);
  use(chunk, kBytes);
  free(chunk);
}

SITE void early_allocation() {
  char* chunk = keep(malloc(kBytes));
  pass(90);
  fill(chunk, kBytes);
  pass(10);
  look(chunk, kBytes);
  free(chunk);
}

SITE void twin_of_early_allocation() {
  char* chunk = keep(malloc(kBytes));
  pass(10);
  fill(chunk, kBytes);
  pass(40);
  look(chunk, kBytes);
  free(chunk);
}

SITE void late_free() {
  char* chunk = keep(malloc(kLateBytes));
  fill(chunk, kLateBytes);
  pass(75);
  look(chunk, kLateBytes);
  pass(225);
  free(chunk);
}

SITE void twin_of_late_free() {
  char* chunk = keep(malloc(kBytes));
  fill(chunk, kBytes);
  pass(30);
  look(chunk, kBytes);
  pass(20);
  free(chunk);
}

SITE void partly_used() {
  char* chunk = keep(malloc(kBytes));
  fill(chunk, kBytes / 4);
  pass(50);
  look(chunk, kBytes / 4);
  free(chunk);
}

SITE void twin_of_partly_used() {
  char* chunk = keep(malloc(kBytes));
  fill(chunk, kBytes / 4 * 3);
  pass(50);
  look(chunk, kBytes / 4 * 3);
  free(chunk);
}

SITE void short_lived() {
  for (int round = 0; round < kRounds; ++round) {
    char* chunk = keep(malloc(kStepBytes));
    use(chunk, kStepBytes);
    now_ns += kSecond / kRounds;
    free(chunk);
  }
}

SITE void twin_of_short_lived() {
  char* chunk = keep(malloc(kStepBytes));
  for (int round = 0; round < kRounds; ++round) use(chunk, kStepBytes);
  pass(1);
  use(chunk, kStepBytes);
  free(chunk);
}

SITE void growing_realloc() {
  char* chunk = nullptr;
  const volatile size_t first = 1;  // so that no round is peeled off as a site of its own
  for (size_t step = first; step <= kSteps; ++step) {
    chunk = keep(realloc(chunk, step * kStepBytes));
    use(chunk, step * kStepBytes);
    now_ns += kSecond / kSteps / 64;
  }
  free(chunk);
}

SITE void twin_of_growing_realloc() {
  char* chunk = keep(malloc(kSteps * kStepBytes));
  for (size_t step = 1; step <= kSteps; ++step) use(chunk, step * kStepBytes);
  pass(1);
  use(chunk, kSteps * kStepBytes);
  free(chunk);
}

SITE void top_by_size() {
  char* chunk = keep(malloc(kBigBytes));
  fill(chunk, kBigBytes);
  pass(20);
  look(chunk, kBigBytes);
  free(chunk);
}

SITE void twin_of_top_by_size() {
  char* chunk = keep(malloc(kBytes / 2));
  fill(chunk, kBytes / 2);
  pass(20);
  look(chunk, kBytes / 2);
  free(chunk);
}

SITE void top_by_count() {
  static char* chunks[kMany];
  for (char*& chunk : chunks) fill(chunk = keep(malloc(8)), 8);
  pass(20);
  for (char* chunk : chunks) look(chunk, 8);
  for (char* chunk : chunks) free(chunk);
}

SITE void twin_of_top_by_count() {
  char* chunk = keep(calloc(kMany, 8));
  fill(chunk, size_t{kMany} * 8);
  pass(20);
  look(chunk, size_t{kMany} * 8);
  free(chunk);
}

int main() {
  static void (*volatile const sites[])() = {
      unused,           twin_of_unused,           read_only,    twin_of_read_only,
      write_only,       twin_of_write_only,       late_free,    twin_of_late_free,
      early_allocation, twin_of_early_allocation, partly_used,  twin_of_partly_used,
      short_lived,      twin_of_short_lived,      top_by_size,  twin_of_top_by_size,
      growing_realloc,  twin_of_growing_realloc,  top_by_count, twin_of_top_by_count,
  };
  for (auto site : sites) site();
  now_ns = 1000 * kSecond;
  return 0;
}
