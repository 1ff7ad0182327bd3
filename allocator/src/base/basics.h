// base/ holds plain data structures and arithmetic. It depends on nothing and makes no system call.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <atomic>

#define OAKUM_LIKELY(condition) __builtin_expect(static_cast<bool>(condition), 1)
#define OAKUM_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)
#define OAKUM_INLINE inline __attribute__((always_inline))
#define OAKUM_NOINLINE __attribute__((noinline))
// Large zeroed tables go last and have no constructor, so that a short-lived process touches few
// pages of our data.
#define OAKUM_TABLE __attribute__((section(".bss.tables"))) constinit
#define OAKUM_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

namespace oakum {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr size_t kGiB = 1024 * kMiB;

// A build for tests, whose thresholds are so low that ordinary programs route and spill constantly.
#ifdef OAKUM_EAGER
constexpr bool kEager = true;
#else
constexpr bool kEager = false;
#endif

using Millis = uint64_t;
constexpr Millis kSecond = 1000;

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr auto kAcquire = std::memory_order_acquire;
constexpr auto kRelease = std::memory_order_release;
constexpr auto kAcquireRelease = std::memory_order_acq_rel;

template <typename T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
constexpr T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}

// a - b, or 0 if that would be negative.
constexpr uint64_t excess(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

constexpr bool is_power_of_two(size_t n) { return n != 0 && (n & (n - 1)) == 0; }
constexpr size_t round_down(size_t n, size_t power_of_two) { return n & ~(power_of_two - 1); }
constexpr size_t round_up(size_t n, size_t power_of_two) {
  return round_down(n + power_of_two - 1, power_of_two);
}

OAKUM_INLINE uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

template <typename T = void>
OAKUM_INLINE T* pointer_to(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

constexpr uint64_t mix_bits(uint64_t x) {
  x = (x ^ (x >> 32)) * 0x9e37'79b9'7f4a'7c15;
  x = (x ^ (x >> 29)) * 0xbf58'476d'1ce4'e5b9;
  return x ^ (x >> 32);
}

// A value with one writer at a time, which other threads may read without ordering.
template <typename T>
class Published {
 public:
  constexpr Published() = default;
  constexpr explicit Published(T value) : value_(value) {}
  T get() const { return value_.load(kRelaxed); }
  void set(T value) { value_.store(value, kRelaxed); }
  void add(T amount) { set(get() + amount); }
  void subtract(T amount) { set(get() - amount); }

 private:
  std::atomic<T> value_{};
};

}  // namespace oakum
