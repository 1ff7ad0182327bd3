// An extension's long call, which allocates while other threads hold Ruby's global lock.
#include <stdlib.h>

void churn(int times) {
  while (times-- != 0) {
    void* volatile object = malloc(1 << 20);
    free(object);
  }
}
