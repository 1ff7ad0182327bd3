// Prints the size and the duration that the allocator makes of each text, or -1.
// A zero byte ends a text.
#include <stdio.h>

#include "base/quantity.h"

int main() {
  char* text = nullptr;
  for (size_t room = 0; getdelim(&text, &room, '\0', stdin) > 0;) {
    uint64_t bytes = -1;
    oakum::Millis duration = -1;
    oakum::parse_size(text, bytes);
    oakum::parse_duration(text, duration);
    printf("%ld %ld\n", static_cast<int64_t>(bytes), static_cast<int64_t>(duration));
  }
}
