#include "heap/metadata.h"

#include "os/own_memory.h"

namespace oakum::heap::metadata {

os::Lock lock;

namespace {

constexpr size_t kStepBytes = 16;
constexpr size_t kMaxRecordBytes = 8192;
constexpr size_t kBlockBytes = 256 * kKiB;

struct FreeRecord {
  FreeRecord* next;
};

FreeRecord* free_records[kMaxRecordBytes / kStepBytes + 1];
uintptr_t block_next;
uintptr_t block_end;
Published<size_t> carved_bytes;

}  // namespace

void* allocate(size_t bytes) {
  if (bytes > kMaxRecordBytes) return pointer_to(os::own_memory::map(bytes));
  bytes = round_up(bytes, kStepBytes);
  const os::Guard guard(lock);
  if (FreeRecord* record = free_records[bytes / kStepBytes]) {
    free_records[bytes / kStepBytes] = record->next;
    return __builtin_memset(record, 0, bytes);
  }
  uintptr_t start = round_up(block_next, bytes % 64 == 0 ? 64 : kStepBytes);
  if (start + bytes > block_end) {
    start = os::own_memory::map(kBlockBytes);
    if (start == 0) return nullptr;
    block_end = start + kBlockBytes;
  }
  block_next = start + bytes;
  carved_bytes.add(bytes);
  return pointer_to(start);
}

void release(void* record, size_t bytes) {
  if (bytes > kMaxRecordBytes) return os::own_memory::unmap(address_of(record), bytes);
  const os::Guard guard(lock);
  FreeRecord*& head = free_records[round_up(bytes, kStepBytes) / kStepBytes];
  head = new (record) FreeRecord{head};
}

size_t used_bytes() { return carved_bytes.get(); }

}  // namespace oakum::heap::metadata
