// Fills buffers that it never looks at again, and keeps using others, until its input ends.
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define SITE extern "C" __attribute__((noinline))

constexpr size_t kBytes = 1 << 20;
constexpr int kPollMs = 5;

char* volatile forgotten[12];
char* volatile busy[4];

SITE void load_and_forget() {
  for (char* volatile& buffer : forgotten) {
    buffer = static_cast<char*>(memset(malloc(kBytes), 1, kBytes));
  }
}

SITE void load_for_use() {
  for (char* volatile& buffer : busy) {
    buffer = static_cast<char*>(memset(malloc(kBytes), 2, kBytes));
  }
}

int main() {
  load_for_use();
  load_and_forget();
  for (pollfd input{0, POLLIN, 0}; poll(&input, 1, kPollMs) == 0;) {
    for (char* buffer : busy) ++buffer[0];
  }
}
