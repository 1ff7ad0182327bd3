// Prints what a program can tell about how it was started.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int count, char** arguments) {
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  printf("name=%s interposed=%d", name, getppid() == -77);
  for (int i = 0; i < count; ++i) printf(" [%s]", arguments[i]);

  Dl_info allocator = {0};
  dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator);
  const int ours =
      allocator.dli_fname != NULL && strstr(allocator.dli_fname, "liboakum.so") != NULL;
  printf("\noakum=%d\n", ours);
  return 0;
}
