// Built as a library, whose constructor runs before oakum's. It also has the program's main().
#include <stdlib.h>

void* PyObject_Malloc(size_t bytes);
void PyObject_Free(void* object);
void Py_Initialize(void);

static void* object;

__attribute__((constructor)) static void make_object(void) { object = PyObject_Malloc(40); }

int main(void) {
  Py_Initialize();
  PyObject_Free(object);
  return 0;
}
