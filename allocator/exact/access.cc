#include "exact/access.h"

namespace oakum::exact {
namespace {

std::atomic<uint32_t> threads_numbered;

template <typename Beats>
void improve(uintptr_t& bound, uintptr_t value, Beats beats) {
  const std::atomic_ref<uintptr_t> shared(bound);
  uintptr_t known = shared.load(kRelaxed);
  while (beats(value, known) && !shared.compare_exchange_weak(known, value, kRelaxed)) {
  }
}

// A loop, because libc's strlen would spoil the vector registers of a call that imports.cc holds
// up.
template <typename Character>
void record_terminated(const void* text, Access access, size_t limit) {
  const Chunk* chunk = chunk_map::find(text);
  if (chunk == nullptr) return;
  limit = min(limit, excess(chunk->end(), address_of(text)) / sizeof(Character));
  size_t count = 0;
  while (count < limit && static_cast<const Character*>(text)[count++] != 0) {
  }
  record(text, count * sizeof(Character), access);
}

}  // namespace

OAKUM_NOINLINE void record_unowned(uintptr_t address, size_t bytes, Access access, Chunk& chunk) {
  if (thread_number == 0) thread_number = threads_numbered.fetch_add(1, kRelaxed) + 1;
  const Nanos time = clock::recent();
  uint32_t owner = chunk.owner;
  if (owner == Chunk::kNoOwner &&
      std::atomic_ref(chunk.owner).compare_exchange_strong(owner, thread_number, kRelaxed)) {
    chunk.first_access = time;
    owner = thread_number;
  }
  // It may also have been claimed just now by a signal handler on this thread.
  if (owner == thread_number) return record_owned(address, bytes, access, chunk);

  Accesses& others = chunk.by_others;
  std::atomic_ref(access == Access::kRead ? others.reads : others.writes).fetch_add(1, kRelaxed);
  if (chunk.last_access < time) chunk.last_access = time;
  improve(others.low, address, [](uintptr_t a, uintptr_t b) { return a < b; });
  improve(others.high, address + bytes, [](uintptr_t a, uintptr_t b) { return a > b; });
}

OAKUM_NOINLINE void record_read(const void* pointer, size_t bytes) {
  record(pointer, bytes, Access::kRead);
}

OAKUM_NOINLINE void record_write(const void* pointer, size_t bytes) {
  record(pointer, bytes, Access::kWrite);
}

OAKUM_NOINLINE void record_update(const void* pointer, size_t bytes) {
  record_read(pointer, bytes);
  record_write(pointer, bytes);
}

OAKUM_NOINLINE void record_string(const void* text, Access access, size_t limit) {
  record_terminated<char>(text, access, limit);
}

OAKUM_NOINLINE void record_wide_string(const void* text, Access access, size_t limit) {
  record_terminated<wchar_t>(text, access, limit);
}

}  // namespace oakum::exact
