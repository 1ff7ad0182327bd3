// bench/ holds small drivers for real libraries that Debian ships as source. Each takes a number of
// rounds, makes its own input, and prints a checksum that every build must agree on.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline int rounds_of(int count, char** arguments) {
  return count > 1 ? (int)strtol(arguments[1], NULL, 10) : 1;
}

static inline uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(state >> 33);
}

static inline int report(uint64_t checksum) {
  printf("%llu\n", (unsigned long long)checksum);
  return 0;
}
