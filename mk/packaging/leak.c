// Leaks about 4 MB a second, for the number of seconds that it is given or else a minute.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void* volatile latest;

__attribute__((noinline)) static void lose_a_buffer(void) {
  void* buffer = malloc(4000);
  if (buffer == NULL) abort();
  latest = memset(buffer, 1, 4000);
}

int main(int count, char** arguments) {
  const long seconds = count > 1 ? strtol(arguments[1], NULL, 10) : 60;
  for (long ticks = 100 * seconds; ticks > 0; --ticks) {
    for (int buffer = 0; buffer < 10; ++buffer) lose_a_buffer();
    usleep(10000);
  }
  return 0;
}
