// Whole runs. The argument picks one.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"

static void touch_and_free(size_t bytes) {
  volatile char* chunk = malloc(bytes);
  chunk[0] = 1;
  sink = (unsigned char)chunk[0];
  free((char*)chunk);
}

// getrusage would start from the peak of the process that ran this one.
static long peak_kib(void) {
  char status[4096] = "";
  const int file = open("/proc/self/status", O_RDONLY);
  CHECK(read(file, status, sizeof status - 1) > 0 && close(file) == 0);
  const char* line = strstr(status, "VmHWM:");
  CHECK(line != NULL);
  return strtol(line + strlen("VmHWM:"), NULL, 10);
}

enum { kBatch = 1000 };

static void* allocate_batch(void* batch) {
  for (int i = 0; i < kBatch; ++i) {
    char* chunk = ((char**)batch)[i] = malloc(16 + i % 200);
    chunk[0] = 1;
  }
  return NULL;
}

// Each batch comes from a new thread, and is freed by this one.
static void long_run(void) {
  static char* batch[kBatch];
  for (int round = 1; round <= 3000; ++round) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, allocate_batch, batch) == 0);
    pthread_join(thread, NULL);
    for (int i = 0; i < kBatch; ++i) free(batch[i]);
    if (round == 100 || round == 3000) printf("%ld\n", peak_kib());
  }
}

static atomic_int stopping;

static void* churn(void* unused) {
  while (!stopping) touch_and_free(48);
  return unused;
}

static void start_churning(pthread_t* threads, int count) {
  for (int i = 0; i < count; ++i) CHECK(pthread_create(&threads[i], NULL, churn, NULL) == 0);
}

// Each child adds its pid to the file's name.
static void forks(void) {
  pthread_t threads[2];
  start_churning(threads, 2);
  volatile char* inherited = fresh();
  inherited[0] = 1;
  for (int i = 0; i < 40; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      inherited[1] = inherited[0];
      touch_and_free(48);
      if (i == 0) EXPECT(inherited, 1, 2, 0, 2);
      fflush(stdout);
      _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  CHECK(system("exit 3") == 3 << 8);
  stopping = 1;
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
}

static void leave(int number) { _exit(number == SIGPROF ? 0 : 1); }

// The signal often finds a thread holding the lock of the one site, or waiting for it.
static void exit_in_handler(void) {
  pthread_t threads[2];
  signal(SIGPROF, leave);
  start_churning(threads, 2);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 5000}, NULL);
  pthread_join(threads[0], NULL);
}

static void wait_to_be_killed(void) {
  volatile char* chunk = fresh();
  chunk[8] = 1;
  EXPECT(chunk, 0, 1, 8, 9);
  fclose(stdout);
  sleep(300);
}

static void move_and_close_all(void) {
  CHECK(chdir("/") == 0);
  for (int descriptor = 3; descriptor < 100; ++descriptor) close(descriptor);
  touch_and_free(7777);
}

int main(int count, char** arguments) {
  static const struct {
    const char* name;
    void (*run)(void);
  } runs[] = {
      {"long_run", long_run},
      {"forks", forks},
      {"exit_in_handler", exit_in_handler},
      {"wait_to_be_killed", wait_to_be_killed},
      {"move_and_close_all", move_and_close_all},
  };
  for (size_t i = 0; count == 2 && i < sizeof runs / sizeof *runs; ++i) {
    if (strcmp(arguments[1], runs[i].name) != 0) continue;
    runs[i].run();
    return 0;
  }
  return 2;
}
