// Uses a library with hooks, one without, and the plugin that its argument names.
#include <dlfcn.h>
#include <sys/mman.h>

#include "expect.h"

char* make_hooked(size_t bytes);
double look_hooked(const char* chunk, double factor);
char* make_plain(size_t bytes);
double look_plain(const char* chunk, double factor);
int follow_plain(char* const* holder);

static char* filled(void) {
  char* chunk = fresh();
  chunk[4] = 3;
  return chunk;
}

static void a_library_with_hooks_is_seen(void) {
  char* chunk = enter(make_hooked(own_size(1000)), own_size(1000));
  chunk[4] = 3;
  CHECK(look_hooked(chunk, 1.5) == 4.5);
  EXPECT(chunk, 1, 2, 2, 5);
}

// None of these is write-only, though no hook sees it read.
static void what_a_library_without_hooks_can_reach_is_not_judged(void) {
  EXPECT_UNKNOWN(enter(make_plain(own_size(1000)), own_size(1000)));
  char* given = filled();
  CHECK(look_plain(given, 1.5) == 4.5);
  EXPECT_UNKNOWN(given);

  char* on_stack[] = {NULL, filled()};
  CHECK(follow_plain(on_stack) == 3);
  EXPECT_UNKNOWN(on_stack[1]);

  char** on_heap = (char**)holding("");
  for (int use = 0; use < 2; ++use) {
    on_heap[1] = filled();
    CHECK(follow_plain(on_heap) == 3);
    EXPECT_UNKNOWN(on_heap[1]);
  }
}

static void a_protected_chunk_is_not_looked_into(void) {
  char* chunk = holding("");
  CHECK(mprotect(chunk, kPage, PROT_NONE) == 0);
  CHECK(mprotect(chunk, kPage, PROT_READ | PROT_WRITE) == 0);
}

static void a_plugin_is_seen_each_time_that_it_is_loaded(const char* path) {
  for (int load = 0; load < 2; ++load) {
    void* plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin != NULL);
    char* (*make)(size_t) = (char* (*)(size_t))dlsym(plugin, "make_plugin");
    EXPECT(enter(make(own_size(1000)), own_size(1000)), 0, 1, 2, 3);
    CHECK(dlclose(plugin) == 0 && dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
  }
}

int main(int count, char** arguments) {
  CHECK(count == 2);
  sink = (uintptr_t)make_plain(1 << 24);  // enough for the report to mention
  a_library_with_hooks_is_seen();
  a_plugin_is_seen_each_time_that_it_is_loaded(arguments[1]);
  what_a_library_without_hooks_can_reach_is_not_judged();
  a_protected_chunk_is_not_looked_into();
  return 0;
}
