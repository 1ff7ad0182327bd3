// Has short-lived and longer-lived objects, for about two minutes. Built with -DNEXT_VERSION, it
// makes each kind only once, too seldom for it to be measured, and by way of a function that is
// new.
#include <unistd.h>

#include <cstdlib>

namespace {

constexpr size_t kLargeBytes = 16 << 20;  // always sampled
constexpr int kTicks = 1200;
void* volatile last;

}  // namespace

__attribute__((noipa)) void* Allocate(size_t bytes) { return last = std::malloc(bytes); }

__attribute__((noipa)) void ParseRequest(size_t bytes) { std::free(Allocate(bytes)); }

__attribute__((noipa)) void* OpenSession(size_t bytes) { return last = Allocate(bytes); }

#ifdef NEXT_VERSION
__attribute__((noipa)) void Dispatch() {
  ParseRequest(kLargeBytes);
  void* session = OpenSession(kLargeBytes);
  std::free(session);
  last = nullptr;
}
#endif

int main() {
  for (int i = 0; i < 8192; i++) last = std::malloc(1024);  // starts the sampling
#ifdef NEXT_VERSION
  Dispatch();
#endif
  for (int tick = 0; tick < kTicks; tick++) {
#ifdef NEXT_VERSION
    usleep(100'000);
#else
    void* session = OpenSession(kLargeBytes);
    usleep(110'000);
    std::free(session);
    for (int i = 0; i < 10; i++) ParseRequest(kLargeBytes);
#endif
  }
}
