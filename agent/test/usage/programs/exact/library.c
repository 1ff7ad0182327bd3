// Built three times for libraries.c, with the functions' names ending in the value of KIND.
#include <stdlib.h>

#define JOINED(name, kind) name##kind
#define NAMED(name, kind) JOINED(name, kind)

char* NAMED(make_, KIND)(size_t bytes) {
  volatile char* chunk = malloc(bytes);
  chunk[2] = 1;
  return (char*)chunk;
}

double NAMED(look_, KIND)(const char* chunk, double factor) { return chunk[4] * factor; }

int NAMED(follow_, KIND)(char* const* holder) { return holder[1][4]; }
