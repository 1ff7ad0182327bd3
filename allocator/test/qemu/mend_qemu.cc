// Preloaded into qemu-user, where it differs from a kernel in ways that corrupt a guest's memory.
#include <errno.h>
#include <linux/mman.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// After MREMAP_DONTUNMAP, qemu forgets the old range, and silently ignores MADV_DONTNEED there.
// When the flag is refused, the library copies instead.
extern "C" long mremap(void* start, size_t bytes, size_t new_bytes, int flags, void* target) {
  if ((flags & MREMAP_DONTUNMAP) == 0) {
    return syscall(SYS_mremap, start, bytes, new_bytes, flags, target);
  }
  errno = EINVAL;
  return -1;
}

// qemu answers with a byte for each of the host's pages, which overruns the guest's buffer.
extern "C" int mincore(char* start, size_t bytes, unsigned char* resident) {
  const char* setting = getenv("PAGE_BYTES");
  if (setting == nullptr) abort();
  const size_t page_bytes = strtoul(setting, nullptr, 10);
  for (size_t offset = 0; offset < bytes; offset += page_bytes) {
    if (syscall(SYS_mincore, start + offset, 1, resident++) != 0) return -1;
  }
  return 0;
}
