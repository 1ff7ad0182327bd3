#pragma once

#include <sys/mman.h>
#include <time.h>

#include "os/syscall.h"

namespace oakum::os {

// Not in every libc's headers.
constexpr int kAdviseCold = 20;
constexpr int kAdvisePageOut = 21;
constexpr int kAdvisePopulateWrite = 23;
constexpr int kRemapAndLeave = 4;  // MREMAP_DONTUNMAP, for files since Linux 5.13

constexpr size_t kSmallestPageBytes = 4096;

size_t page_bytes();

// Zeroed private memory, or 0. `alignment` is a power of two.
uintptr_t map_anonymous(size_t bytes, size_t alignment = 1);

// Puts zeroed private memory in place of whatever is at `address`.
bool replace_with_anonymous(uintptr_t address, size_t bytes, int protection);

// The same, with the flags of the fast heap's regions, so that the kernel joins it to one.
bool restore_anonymous(uintptr_t address, size_t bytes);

// Resizes a mapping without copying, moving it to an aligned address if it must. 0 on failure.
uintptr_t resize_mapping(uintptr_t address, size_t old_bytes, size_t new_bytes, size_t alignment);

void unmap(uintptr_t address, size_t bytes);

// Before a seccomp filter forbids mmap: maps what map_anonymous() will hand out from then on.
void map_spare_memory(size_t most_bytes);

inline bool advise(uintptr_t address, size_t bytes, int advice) {
  return call(SYS_madvise, address, bytes, advice) == 0;
}

// They read as zeroes afterwards.
inline void drop_whole_pages(const void* begin, const void* end) {
  const uintptr_t first = round_up(address_of(begin), page_bytes());
  const size_t bytes = excess(round_down(address_of(end), page_bytes()), first);
  if (bytes != 0) advise(first, bytes, MADV_DONTNEED);
}

// For a private, writable mapping of a file that nothing uses yet. Core dumps then have all of it.
inline void mark_as_written(uintptr_t start) {
  call(SYS_clock_gettime, CLOCK_MONOTONIC, start);  // by the kernel, so that no signal can come
  advise(start, page_bytes(), MADV_DONTNEED);
}

// Asks the kernel, so a bad address causes no signal. Both are false if it will not say.
bool is_readable(uintptr_t address);
bool is_unreadable(uintptr_t address);

// Of the whole process.
long major_faults();

uint64_t soft_limit(int resource);
// By RLIMIT_AS, RLIMIT_DATA or strict overcommit.
bool mappings_are_rationed();

}  // namespace oakum::os
