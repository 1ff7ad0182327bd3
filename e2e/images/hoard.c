// Usage: hoard WORKERS MEBIBYTES. Each worker leaks that much in objects of many sizes and prints
// "leaked", and does so again at each SIGUSR2. At each SIGUSR1 it reads all of them back, and
// prints "intact". Wrong bytes abort it.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct object {
  struct object* older;
  size_t words;
  uint64_t data[];
};

static uint64_t word_for(const uint64_t* place) { return (uintptr_t)place * 0x9e3779b97f4a7c15; }

// An encrypted device reads as noise where nothing was written, which calloc must never show.
static struct object* leak(struct object* older, size_t bytes) {
  struct object* object = calloc(1, bytes);
  if (!object) abort();
  object->older = older;
  object->words = (bytes - sizeof *object) / sizeof *object->data;
  for (size_t index = 0; index < object->words; index++) {
    if (((volatile uint64_t*)object->data)[index] != 0) abort();
    object->data[index] = word_for(&object->data[index]);
  }
  return object;
}

static struct object* leak_many(struct object* newest, size_t total) {
  // The last is larger than what the allocator keeps ready.
  static const size_t sizes[] = {100, 4000, 30000, 300000, 5 << 20};
  for (size_t leaked = 0, count = 0; leaked < total; count++) {
    const size_t bytes = sizes[count % 256 == 255 ? 4 : count % 4];
    newest = leak(newest, bytes);
    leaked += bytes;
    usleep(bytes / 10);
  }
  dprintf(STDOUT_FILENO, "leaked\n");
  return newest;
}

static void read_back(const struct object* newest) {
  for (const struct object* object = newest; object; object = object->older) {
    for (size_t index = 0; index < object->words; index++) {
      if (object->data[index] != word_for(&object->data[index])) abort();
    }
  }
  dprintf(STDOUT_FILENO, "intact\n");
}

static void work(size_t total, const sigset_t* wake) {
  struct object* newest = leak_many(NULL, total);
  for (int number = 0; sigwait(wake, &number) == 0;) {
    if (number == SIGUSR2) {
      newest = leak_many(newest, total);
    } else {
      read_back(newest);
    }
  }
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  sigset_t wake;
  sigemptyset(&wake);
  sigaddset(&wake, SIGUSR1);
  sigaddset(&wake, SIGUSR2);
  sigprocmask(SIG_BLOCK, &wake, NULL);
  for (long left = strtol(arguments[1], NULL, 10); left > 0; left--) {
    if (fork() == 0) work(strtoul(arguments[2], NULL, 10) << 20, &wake);
  }
  int status = 0;
  wait(&status);
  printf("a worker ended with status %d\n", status);
  return 1;
}
