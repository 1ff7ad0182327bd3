// Preloaded ahead of an allocator, makes any program leak as KAL's experiment does: it skips every
// SKIP_ONE_IN-th free. It leaves malloc alone, so each object keeps its real allocation site.
// The bytes leaked so far are the first eight of the file SKIPPED_BYTES_FILE.
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

uint32_t skip_one_in;
void (*next_free)(void*);
uint64_t* skipped_bytes;
__thread __attribute__((tls_model("initial-exec"))) uint32_t frees;

__attribute__((constructor)) void start() {
  const char* path = getenv("SKIPPED_BYTES_FILE");
  const int file = path != nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1;
  void* counter = mmap(nullptr, sizeof *skipped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  const char* period = getenv("SKIP_ONE_IN");
  if (counter == MAP_FAILED || period == nullptr) abort();
  close(file);
  skip_one_in = strtoul(period, nullptr, 10);
  skipped_bytes = static_cast<uint64_t*>(counter);
  next_free = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_NEXT, "free"));
}

void free_or_skip(void* object) {
  // The few frees of earlier constructors are skipped too.
  if (object == nullptr || next_free == nullptr) return;
  if (++frees != skip_one_in) return next_free(object);
  frees = 0;
  __atomic_fetch_add(skipped_bytes, malloc_usable_size(object), __ATOMIC_RELAXED);
}

}  // namespace

extern "C" void free(void* object) noexcept { free_or_skip(object); }

// NOLINTBEGIN(misc-new-delete-overloads): operator new stays the allocator's
void operator delete(void* object) noexcept { free_or_skip(object); }
void operator delete[](void* object) noexcept { free_or_skip(object); }
void operator delete(void* object, size_t) noexcept { free_or_skip(object); }
void operator delete[](void* object, size_t) noexcept { free_or_skip(object); }
// NOLINTEND(misc-new-delete-overloads)
