#include "os/memory.h"

#include <sys/auxv.h>
#include <sys/resource.h>

#include "os/file.h"
#include "os/spare_memory.h"

namespace oakum::os {
namespace {

// Every writer stores the same value.
Published<size_t> known_page_bytes;

// The kernel copies the signal set in before it rejects the operation.
long try_to_read(uintptr_t address) {
  constexpr int kNoSuchOperation = -1;
  return call(SYS_rt_sigprocmask, kNoSuchOperation, round_down(address, 8), 0, 8);
}

}  // namespace

size_t page_bytes() {
  if (OAKUM_UNLIKELY(known_page_bytes.get() == 0)) known_page_bytes.set(getauxval(AT_PAGESZ));
  return known_page_bytes.get();
}

uintptr_t map_anonymous(size_t bytes, size_t alignment) {
  bytes = round_up(bytes, page_bytes());
  const size_t slack = excess(alignment, page_bytes());
  if (bytes + slack < bytes) return 0;
  const long mapped =
      call(SYS_mmap, 0, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (failed(mapped)) return spare_memory.take(bytes, max(alignment, page_bytes()));
  // The highest aligned start, because mappings are laid out downwards and neighbours then merge.
  const uintptr_t start = round_down(mapped + slack, alignment);
  const size_t before = start - mapped;
  if (before != 0) unmap(mapped, before);
  if (before != slack) unmap(start + bytes, slack - before);
  return start;
}

void unmap(uintptr_t address, size_t bytes) {
  if (!spare_memory.contains(address)) {
    if (call(SYS_munmap, address, bytes) == -EPERM) advise(address, bytes, MADV_DONTNEED);
    return;
  }
  bytes = round_up(bytes, page_bytes());
  if (!advise(address, bytes, MADV_DONTNEED)) {
    // A page that is only read takes no RAM.
    for (auto* word = pointer_to<uint64_t>(address); address_of(word) < address + bytes; ++word) {
      if (*word != 0) *word = 0;
    }
  }
  spare_memory.give_back(address, bytes);
}

void map_spare_memory(size_t most_bytes) {
  for (size_t bytes = most_bytes; spare_memory.is_empty() && bytes >= 8 * kMiB; bytes /= 2) {
    constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const long start = call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
    if (failed(start)) continue;
    // Under a limit, most of what is left is the program's.
    const size_t kept = bytes == most_bytes ? bytes : bytes / 4;
    if (kept != bytes) unmap(start + kept, bytes - kept);
    advise(start, kept, MADV_NOHUGEPAGE);
    spare_memory.begin(start, kept);
  }
}

bool replace_with_anonymous(uintptr_t address, size_t bytes, int protection) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
  return !failed(call(SYS_mmap, address, bytes, protection, kFlags, -1, 0));
}

bool restore_anonymous(uintptr_t address, size_t bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  if (failed(call(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0))) return false;
  advise(address, bytes, MADV_NOHUGEPAGE);
  return true;
}

uintptr_t resize_mapping(uintptr_t address, size_t old_bytes, size_t new_bytes, size_t alignment) {
  if (spare_memory.contains(address)) return 0;
  const long in_place = call(SYS_mremap, address, old_bytes, new_bytes, 0);
  if (!failed(in_place)) return address;
  if (in_place != -ENOMEM) return 0;
  const uintptr_t target = map_anonymous(new_bytes, alignment);
  if (target == 0) return 0;
  // After a failure the target may or may not still be mapped, so it is not ours to unmap.
  constexpr int kFlags = MREMAP_MAYMOVE | MREMAP_FIXED;
  return failed(call(SYS_mremap, address, old_bytes, new_bytes, kFlags, target)) ? 0 : target;
}

long major_faults() {
  rusage usage{};
  call(SYS_getrusage, RUSAGE_SELF, &usage);
  return usage.ru_majflt;
}

bool is_readable(uintptr_t address) {
  return address >= kSmallestPageBytes && try_to_read(address) == -EINVAL;
}

bool is_unreadable(uintptr_t address) { return try_to_read(address) == -EFAULT; }

uint64_t soft_limit(int resource) {
  rlimit limit{};
  call(SYS_prlimit64, 0, resource, 0, &limit);
  return limit.rlim_cur;
}

bool mappings_are_rationed() {
  char buffer[8] = {};
  return soft_limit(RLIMIT_AS) != RLIM_INFINITY || soft_limit(RLIMIT_DATA) != RLIM_INFINITY ||
         read_file("/proc/sys/vm/overcommit_memory", buffer).starts_with("2");
}

}  // namespace oakum::os
