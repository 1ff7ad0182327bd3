#include "entry/fork_gate.h"

#include "entry/exports.h"
#include "entry/fast_path.h"
#include "service/service.h"

namespace oakum::entry::fork_gate {

Published<bool> is_used;

namespace {

// Longer than most forks, so that few objects go unwatched.
constexpr Millis kPatience = 50;
// A thread may have left by a jump out of a signal handler, and so be counted for ever.
constexpr Millis kLongestStay = kSecond;

// All are sequentially consistent: a thread counts itself in and then looks at the gate, while the
// fork closes the gate and then looks at the counts.
struct alignas(64) Count {
  std::atomic<uint32_t> threads;
};
OAKUM_TABLE Count inside[64] = {};
std::atomic<Millis> closed_until;  // when threads stop waiting; 0 while it is open
os::Event event;

// Above 1 in a signal handler, or when libc allocates for us.
OAKUM_THREAD_LOCAL uint16_t depth;
OAKUM_THREAD_LOCAL bool has_closed;

// In musl's heap, since the object's own page may be spilled.
struct Deferred {
  void* object;
  Deferred* next;
};
std::atomic<Deferred*> deferred;

std::atomic<uint32_t>& own_count() { return inside[mix_bits(address_of(&depth)) % 64].threads; }

void release_deferred() {
  for (Deferred* note = deferred.exchange(nullptr); note != nullptr;) {
    const Deferred taken = *note;
    next_free.get()(note);
    release_slowly(taken.object);
    note = taken.next;
  }
}

}  // namespace

bool enter() {
  for (;;) {
    ++depth;
    own_count().fetch_add(1);
    const Millis deadline = closed_until.load();
    if (OAKUM_LIKELY(deadline == 0) || depth > 1) return true;
    leave();
    const auto has_opened = [=] { return closed_until.load() != deadline; };
    if (!event.wait_until(has_opened, excess(deadline, os::monotonic_ms()))) return false;
  }
}

void leave() {
  if (own_count().fetch_sub(1) == 1 && OAKUM_UNLIKELY(closed_until.load() != 0)) event.notify();
  --depth;
}

// musl runs one fork's handlers at a time. In a signal handler that interrupted us, or in a process
// made behind our back, the counts may never fall; but such a fork takes none of our locks either.
void close() {
  has_closed = depth == 0 && service::may_be_used();
  if (!has_closed) return;
  closed_until.store(os::monotonic_ms() + kPatience);
  const auto is_empty = [] {
    uint32_t threads = 0;
    for (const Count& count : inside) threads |= count.threads.load();
    return threads == 0;
  };
  event.wait_until(is_empty, kLongestStay);
}

void open() {
  if (!has_closed) return;
  has_closed = false;
  closed_until.store(0);
  event.notify();
  release_deferred();
}

void forget_other_threads() {
  if (!is_used.get()) return;
  if (depth != 0) is_used.set(false);  // its own count is not known
  for (Count& count : inside) count.threads.store(0);
  if (!has_closed) closed_until.store(0);
}

slow_path::Allocation allocate_elsewhere(size_t bytes, size_t alignment) {
  return {next_aligned_alloc.get()(alignment, size_elsewhere(bytes)), false};
}

void* move_elsewhere(void* object, size_t old_bytes, size_t bytes) {
  void* moved = allocate_elsewhere(bytes, heap::kMinAlignment).object;
  if (moved == nullptr) return nullptr;
  __builtin_memcpy(moved, object, min(bytes, old_bytes));
  release_later(object);
  return moved;
}

// With no memory for a note, the object stays allocated.
void release_later(void* object) {
  auto* note =
      static_cast<Deferred*>(allocate_elsewhere(sizeof(Deferred), alignof(Deferred)).object);
  if (note == nullptr) return;
  *note = {object, deferred.load()};
  while (!deferred.compare_exchange_weak(note->next, note)) {
  }
  if (closed_until.load() == 0) release_deferred();
}

}  // namespace oakum::entry::fork_gate
