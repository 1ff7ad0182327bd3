// A stand-in for a service. It takes one order a line, answers each, and ends with its input:
//   grow   keep 8 MiB more
//   leak   keep 256 KiB more
//   blip   allocate and free one large object: too little to tell its site's lifetime
//   misuse free one large object twice, and keep pointing to it; only for a quarantine
//   fork   start a worker that grows, and lives as long as this process
//   exec   start afresh under the same pid
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { kObjectBytes = 1024, kLeakObjects = 256, kGrowObjects = 8192, kBlipBytes = 16 << 20 };
enum { kMisusedBytes = 8 << 20 };

#ifdef OWN_MALLOC
enum { kHeaderBytes = 16 };
static _Alignas(kHeaderBytes) char arena[32 << 20];
static size_t arena_used;

void* malloc(size_t bytes) {
  char* object = arena + arena_used;
  arena_used += (bytes + kHeaderBytes) / kHeaderBytes * kHeaderBytes;
  return arena_used <= sizeof arena ? object : NULL;
}
void free(void* object) { (void)object; }
void* calloc(size_t count, size_t bytes) { return malloc(count * bytes); }
void* realloc(void* old, size_t bytes) {
  void* object = malloc(bytes);
  return old && object ? memmove(object, old, bytes) : object;
}
#endif

static void* volatile last_kept;

static void keep(int objects) {
  for (int i = 0; i < objects; i++) {
    last_kept = memset(malloc(kObjectBytes), i, kObjectBytes);  // the allocating line
  }
}

static void* volatile dangling;

static void misuse(void) {
  dangling = malloc(kMisusedBytes);  // the misused line
  free(dangling);
  free(dangling);  // NOLINT(clang-analyzer-unix.Malloc): on purpose
}

static void work(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  keep(kGrowObjects);
  for (;;) {
    pause();
  }
}

int main(int argc, char** argv) {
  char order[16];
  (void)argc;
  while (puts("done") >= 0 && fflush(stdout) == 0 && fgets(order, sizeof order, stdin)) {
    if (strcmp(order, "grow\n") == 0) {
      keep(kGrowObjects);
    } else if (strcmp(order, "leak\n") == 0) {
      keep(kLeakObjects);
    } else if (strcmp(order, "blip\n") == 0) {
      free(last_kept = malloc(kBlipBytes));
    } else if (strcmp(order, "misuse\n") == 0) {
      misuse();
    } else if (strcmp(order, "fork\n") == 0 && fork() == 0) {
      work();
    } else if (strcmp(order, "exec\n") == 0) {
      execv(argv[0], argv);
      return 1;
    }
  }
  return 0;
}
