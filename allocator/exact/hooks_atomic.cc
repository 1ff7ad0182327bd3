// The compiler replaces each atomic operation with a call, so these must also carry it out. All are
// sequentially consistent, which satisfies whichever order was asked for.
#include "entry/exports.h"
#include "exact/access.h"

namespace oakum::exact {
namespace {

// One instruction even for 16 bytes, where __atomic_compare_exchange would need libatomic.
template <typename T>
T swap_if_equal(T* word, T expected, T desired) {
  return __sync_val_compare_and_swap(word, expected, desired);
}

template <typename T>
T load_atomically(T* word) {
  if constexpr (sizeof(T) <= sizeof(uint64_t)) {
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
  } else {
    return swap_if_equal<T>(word, 0, 0);
  }
}

// Returns the old value.
template <typename T, typename Change>
T change_atomically(T* word, Change change) {
  for (T old = load_atomically(word);;) {
    const T found = swap_if_equal<T>(word, old, change(old));
    if (found == old) return old;
    old = found;
  }
}

// Counts as a write even if it fails.
template <typename T>
T compare_exchange(T* word, T expected, T desired) {
  record_update(word, sizeof(T));
  return swap_if_equal(word, expected, desired);
}

}  // namespace

// An access is recorded before it happens: it may be what lets another thread free the chunk.
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define OAKUM_ATOMIC_UPDATE(bits, T, name, result)                                         \
  OAKUM_EXPORT T __tsan_atomic##bits##_##name(T* word, T value) {                          \
    record_update(word, sizeof(T));                                                        \
    return change_atomically(word, [value]([[maybe_unused]] T old) { return T(result); }); \
  }

#define OAKUM_ATOMIC_COMPARE(bits, T, strength)                                            \
  OAKUM_EXPORT int __tsan_atomic##bits##_compare_exchange_##strength(T* word, T* expected, \
                                                                     T value) {            \
    const T wanted = *expected;                                                            \
    const T found = compare_exchange(word, wanted, value);                                 \
    if (found != wanted) *expected = found;                                                \
    return found == wanted;                                                                \
  }

#define OAKUM_ATOMICS(bits, T)                                                              \
  OAKUM_EXPORT T __tsan_atomic##bits##_load(T* word) {                                      \
    record_read(word, sizeof(T));                                                           \
    return load_atomically(word);                                                           \
  }                                                                                         \
  OAKUM_EXPORT void __tsan_atomic##bits##_store(T* word, T value) {                         \
    record_write(word, sizeof(T));                                                          \
    change_atomically(word, [value](T) { return value; });                                  \
  }                                                                                         \
  OAKUM_EXPORT T __tsan_atomic##bits##_compare_exchange_val(T* word, T expected, T value) { \
    return compare_exchange(word, expected, value);                                         \
  }                                                                                         \
  OAKUM_ATOMIC_COMPARE(bits, T, strong)                                                     \
  OAKUM_ATOMIC_COMPARE(bits, T, weak)                                                       \
  OAKUM_ATOMIC_UPDATE(bits, T, exchange, value)                                             \
  OAKUM_ATOMIC_UPDATE(bits, T, fetch_add, old + value)                                      \
  OAKUM_ATOMIC_UPDATE(bits, T, fetch_sub, old - value)                                      \
  OAKUM_ATOMIC_UPDATE(bits, T, fetch_and, (old & value))                                    \
  OAKUM_ATOMIC_UPDATE(bits, T, fetch_or, old | value)                                       \
  OAKUM_ATOMIC_UPDATE(bits, T, fetch_xor, old ^ value)                                      \
  OAKUM_ATOMIC_UPDATE(bits, T, fetch_nand, ~(old & value))
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

OAKUM_ATOMICS(8, uint8_t)
OAKUM_ATOMICS(16, uint16_t)
OAKUM_ATOMICS(32, uint32_t)
OAKUM_ATOMICS(64, uint64_t)
OAKUM_ATOMICS(128, __uint128_t)

OAKUM_EXPORT void __tsan_atomic_thread_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
OAKUM_EXPORT void __tsan_atomic_signal_fence() {}

}  // extern "C"
}  // namespace oakum::exact
