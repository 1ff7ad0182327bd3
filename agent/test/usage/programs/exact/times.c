// Accesses a chunk twice, with no call in between that would bring the runtime's clock up to date.
// Prints the times before and after the allocation and each access.
#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "expect.h"

enum { kWaitNs = 100000000 };

static atomic_long skipped_seconds;

// The runtime reads this clock too. A skip is as if its thread had got no turn for that long.
UNSEEN int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = (int)syscall(SYS_clock_gettime, clock, time);
  time->tv_sec += skipped_seconds;
  return result;
}

static long now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
  const volatile long* recent = dlsym(RTLD_DEFAULT, "__oakum_tables_1");
  long at[6];
  at[0] = now_ns();
  volatile char* chunk = malloc(7777);
  at[1] = now_ns();
  for (int step = 0; step < 6; ++step) {
    for (const long began = *recent; *recent < began + kWaitNs;) usleep(1000);
    if (step != 1 && step != 2) continue;
    skipped_seconds += step == 2 ? 10 : 0;
    at[2L * step] = now_ns();
    chunk[0] = 1;
    at[2L * step + 1] = now_ns();
  }
  free((char*)chunk);
  for (int i = 0; i < 6; ++i) printf("%ld\n", at[i]);
  return 0;
}
