// Preloaded into a program, calls malloc_trim when the file "trim" appears, and then removes it.
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

namespace {

void* trim_on_request(void* /*unused*/) {
  while (access("trim", F_OK) != 0) usleep(100'000);
  malloc_trim(0);
  unlink("trim");
  return nullptr;
}

[[gnu::constructor]] void start() {
  pthread_t thread{};
  pthread_create(&thread, nullptr, trim_on_request, nullptr);
}

}  // namespace
