#include "heap/metadata.h"

#include "os/memory.h"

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

uintptr_t map_table(size_t bytes) {
  const uintptr_t table = os::map_anonymous(bytes);
  if (table != 0) os::advise(table, bytes, MADV_NOHUGEPAGE);
  return table;
}

}  // namespace

void* allocate(size_t bytes) {
  if (bytes > kMaxRecordBytes) return pointer_to(map_table(bytes));
  bytes = round_up(bytes, kStepBytes);
  const os::Guard guard(lock);
  if (FreeRecord* record = free_records[bytes / kStepBytes]) {
    free_records[bytes / kStepBytes] = record->next;
    return __builtin_memset(record, 0, bytes);
  }
  uintptr_t start = round_up(block_next, bytes % 64 == 0 ? 64 : kStepBytes);
  if (start + bytes > block_end) {
    start = map_table(kBlockBytes);
    if (start == 0) return nullptr;
    block_end = start + kBlockBytes;
  }
  block_next = start + bytes;
  carved_bytes.add(bytes);
  return pointer_to(start);
}

void release(void* record, size_t bytes) {
  if (bytes > kMaxRecordBytes) return os::unmap(address_of(record), bytes);
  const os::Guard guard(lock);
  FreeRecord*& head = free_records[round_up(bytes, kStepBytes) / kStepBytes];
  head = new (record) FreeRecord{head};
}

size_t used_bytes() { return carved_bytes.get(); }

}  // namespace oakum::heap::metadata
