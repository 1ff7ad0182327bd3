// What the kernel says about pages, and how to keep a marker busy.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "support/leak.h"
#include "support/scans.h"

// With no sampled objects, so that each object of a routed site is in the watched heap.
#define SCAN_SPILLED "OAKUM_STALE_AFTER=100ms OAKUM_SCAN=request OAKUM_USAGE=false"

namespace test {

inline size_t resident_bytes(const void* start, size_t bytes) {
  size_t resident = 0;
  for (uintptr_t page = address_of(start) / 4096 * 4096; page < address_of(start) + bytes;
       page += 4096) {
    uint8_t answer = 0;
    CHECK(mincore(reinterpret_cast<void*>(page), 4096, &answer) == 0);
    resident += (answer & 1) * size_t{4096};
  }
  return resident;
}

// After a read, so that it is mapped.
inline bool is_file_page(const void* address) {
  static_cast<void>(*static_cast<const volatile char*>(address));
  uint64_t entry = 0;
  const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  CHECK(pread(file, &entry, sizeof entry, address_of(address) / 4096 * sizeof entry) ==
        sizeof entry);
  close(file);
  return (entry >> 61 & 1) != 0;
}

// From now on a marker takes some tenths of a second over its roots, before it reads any object: it
// has to ask about each page of this.
inline void slow_markers_down() {
  constexpr size_t kBytes = size_t{256} << 30;
  void* start = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(start != MAP_FAILED);
  *static_cast<char*>(start) = 1;
}

// Asks for scans until `act` has returned true for the marker of one, and returns that one's
// answer.
template <typename Act>
abi::Totals scan_while(Act act) {
  for (int attempt = 0;; ++attempt) {
    CHECK_THAT(attempt < 20, "no marker was caught");
    const uint64_t request = request_scan();
    pid_t marker = 0;
    CHECK(eventually(
        [&] { return (marker = find_marker()) != 0 || totals().answered_request >= request; }));
    const bool has_acted = marker != 0 && act(marker);
    const abi::Totals answer = await_answer(request);
    if (has_acted) return answer;
  }
}

}  // namespace test
