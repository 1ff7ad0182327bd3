// Loads Python as a web server's plugin does, and runs it.
#include <dlfcn.h>

int main(int count, char** arguments) {
  void* library = dlopen("libpython3.11.so.1.0", RTLD_NOW | RTLD_GLOBAL);
  if (library == 0) return 1;
  return ((int (*)(int, char**))dlsym(library, "Py_BytesMain"))(count, arguments);
}
