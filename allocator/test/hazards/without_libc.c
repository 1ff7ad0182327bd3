// Has a loader but no libc, like a Go program built with -buildmode=pie. It just exits with 42.
#include <sys/syscall.h>

void _start(void) {
#ifdef __x86_64__
  __asm__ volatile("syscall" : : "a"(SYS_exit), "D"(42));
#else
  __asm__ volatile("mov x0, 42; mov x8, %0; svc 0" : : "i"(SYS_exit));
#endif
}
