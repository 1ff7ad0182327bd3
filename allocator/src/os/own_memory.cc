#include "os/own_memory.h"

#include "os/memory.h"

// The linker's names for the two ends of this library.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

namespace oakum::os::own_memory {
namespace {

constexpr size_t kCapacity = 8192;
constexpr int kLengthBits = 28;

// A first page above a count of pages, or 0. One word, so a pause never finds it half written.
// Relaxed, since the list is only read after a pause or a fork.
OAKUM_TABLE std::atomic<uint64_t> entries[kCapacity] = {};
std::atomic<size_t> entries_used;

uint64_t entry_for(uintptr_t start, size_t bytes) {
  const uint64_t pages = round_up(bytes, kSmallestPageBytes) / kSmallestPageBytes;
  return start / kSmallestPageBytes << kLengthBits | min(pages, (uint64_t{1} << kLengthBits) - 1);
}

bool replace(size_t index, uint64_t from, uint64_t to) {
  return entries[index].load(kRelaxed) == from &&
         entries[index].compare_exchange_strong(from, to, kRelaxed);
}

}  // namespace

uintptr_t map(size_t bytes) {
  const uintptr_t start = map_anonymous(bytes);
  if (start == 0) return 0;
  advise(start, bytes, MADV_NOHUGEPAGE);
  adopt(start, bytes);
  return start;
}

// Off the list first, since the program may get the address at once.
void unmap(uintptr_t start, size_t bytes) {
  for (size_t index = 0; index < kCapacity; ++index) {
    if (replace(index, entry_for(start, bytes), 0)) break;
  }
  os::unmap(start, bytes);
}

void adopt(uintptr_t start, size_t bytes) {
  for (size_t index = 0; index < kCapacity; ++index) {
    if (!replace(index, 0, entry_for(start, bytes))) continue;
    size_t used = entries_used.load(kRelaxed);
    while (used <= index && !entries_used.compare_exchange_weak(used, index + 1, kRelaxed)) {
    }
    return;
  }
}

size_t count() { return entries_used.load(kRelaxed) + 1; }

Range range(size_t index) {
  if (index == 0) return {address_of(__ehdr_start), round_up(address_of(_end), page_bytes())};
  const uint64_t entry = entries[index - 1].load(kRelaxed);
  const uintptr_t start = (entry >> kLengthBits) * kSmallestPageBytes;
  return {start, start + entry % (uint64_t{1} << kLengthBits) * kSmallestPageBytes};
}

}  // namespace oakum::os::own_memory
