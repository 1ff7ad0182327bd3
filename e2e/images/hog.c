// Usage: hog leak|spike [SECONDS]|load|steady|tmpfs.
// All but steady are killed under a limit of 64 MiB, and none
// takes more than 128 MiB. It uses no allocator, so only the kernel's account can show what it
// does.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const size_t kMebibyte = 1 << 20;
enum { kMostMebibytes = 128, kLongestSeconds = 3600 };

static void* take(size_t bytes) {
  void* pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) abort();
  return memset(pages, 1, bytes);
}

// It keeps to the clock, so that its rate is the same on a busy machine.
static void leak(void) {
  struct timespec due;
  clock_gettime(CLOCK_MONOTONIC, &due);
  for (int count = 0; count < kMostMebibytes; count++) {
    take(kMebibyte);
    due.tv_sec++;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
  }
}

static void spike(unsigned calm_seconds) {
  for (;;) {
    sleep(calm_seconds);
    void* burst = take(80 * kMebibyte);
    sleep(1);
    munmap(burst, 80 * kMebibyte);
  }
}

static void fill_tmpfs(void) {
  const void* block = take(kMebibyte);
  const int file = open("/scratch/file", O_WRONLY | O_CREAT | O_APPEND, 0600);
  sleep(30);
  for (int count = 0; count < kMostMebibytes; count++) {
    if (write(file, block, kMebibyte) < 0) abort();
  }
}

int main(int count, char** arguments) {
  if (count < 2) return 2;
  alarm(kLongestSeconds);
  take(8 * kMebibyte);
  if (strcmp(arguments[1], "leak") == 0) leak();
  if (strcmp(arguments[1], "spike") == 0) spike(count > 2 ? strtoul(arguments[2], NULL, 10) : 30);
  if (strcmp(arguments[1], "load") == 0) take(80 * kMebibyte);
  if (strcmp(arguments[1], "tmpfs") == 0) fill_tmpfs();
  return pause();
}
