// Holds a pod's namespaces open, as Kubernetes' own pause image does.
#include <signal.h>
#include <unistd.h>

static void leave(int number) {
  (void)number;
  _exit(0);
}

int main(void) {
  // PID 1 gets only the signals that it handles, and inherits every orphan.
  if (signal(SIGTERM, leave) == SIG_ERR || signal(SIGCHLD, SIG_IGN) == SIG_ERR) return 1;
  for (;;) pause();
}
