// Waits in a system call below main, outer, qsort and compare.
#include <stdlib.h>
#include <unistd.h>

static int compare(const void* left, const void* right) {
  char byte;
  return (int)(write(1, "\n", 1) + read(0, &byte, 1)) + (left < right);
}

// An array of variable size makes the frame depend on the base pointer.
__attribute__((noinline)) static int outer(size_t count) {
  int items[count];
  qsort(items, count, sizeof *items, compare);
  return items[0];
}

int main(int count, char** arguments) {
  (void)arguments;
  return outer((size_t)count + 1) == 1;
}
