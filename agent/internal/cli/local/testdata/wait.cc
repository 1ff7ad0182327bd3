// Says that it has started, and waits for half a minute.
#include <unistd.h>

int main() { return write(STDOUT_FILENO, "ready\n", 6) < 0 || sleep(30) != 0; }
