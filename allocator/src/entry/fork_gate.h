// musl's fork takes its own locks after ours, and exports none that we could take first. It waits
// for one that fflush(NULL) or exit holds, while they wait for a stream whose holder allocates. So
// there no slow path may wait for a fork without end: past a short delay it uses musl's own heap.
#pragma once

#include "slow_path/allocate.h"

namespace oakum::entry::fork_gate {

extern Published<bool> is_used;

// False if a fork holds the allocator's locks and is slow to end. If true, leave() must follow.
bool enter();
void leave();

// For the thread that forks. close() returns once no other thread is inside.
void close();
void open();
void forget_other_threads();

// musl's heap gives exactly what is asked for, and ours whole units.
inline size_t size_elsewhere(size_t bytes) {
  return is_used.get() ? max(bytes, round_up(max<size_t>(bytes, 1), heap::kMinAlignment)) : bytes;
}

// What a slow path does in place of its work.
slow_path::Allocation allocate_elsewhere(size_t bytes, size_t alignment);
void* move_elsewhere(void* object, size_t old_bytes, size_t bytes);
void release_later(void* object);

template <typename Usual, typename Otherwise>
OAKUM_INLINE auto pass(Usual usual, Otherwise otherwise) {
  if (OAKUM_LIKELY(!is_used.get())) return usual();
  if (!enter()) return otherwise();
  struct Exit {
    ~Exit() { leave(); }
  } const exit;
  return usual();
}

OAKUM_INLINE slow_path::Allocation allocate(size_t bytes, size_t alignment,
                                            const sites::Frame& caller) {
  return pass([&] { return slow_path::allocate(bytes, alignment, caller); },
              [&] { return allocate_elsewhere(bytes, alignment); });
}

}  // namespace oakum::entry::fork_gate
