// Stands for a library that an image preloads. It shows how often it was initialised.
#include <unistd.h>

__attribute__((constructor)) static void announce(void) {
  if (write(STDOUT_FILENO, "constructed\n", 12) != 12) _exit(1);
}

pid_t getppid(void) { return -77; }
