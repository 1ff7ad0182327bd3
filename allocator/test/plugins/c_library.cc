// Allocates with whichever malloc the loader binds it to.
#include <stdlib.h>

extern "C" void* plugin_allocate(size_t bytes) { return malloc(bytes); }
