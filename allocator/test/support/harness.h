// support/ is what the allocator's tests share. It needs only libc, so that it builds for musl too.
//
// A test program prints its tests with --list, and runs the one that it is given by name. Each test
// thus has a process, and a heap, to itself.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace test {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;

struct Case {
  Case(const char* name, const char* settings, void (*body)()) noexcept;

  const char* name;
  const char* settings;  // null for a scenario
  void (*body)();
  const Case* next;
};

[[noreturn]] void fail(const char* file, int line, const char* format, ...)
    __attribute__((format(printf, 3, 4)));
[[noreturn]] void skip(const char* reason);

uint64_t now_ms();
void sleep_ms(uint64_t duration);

// Polls with a deadline that only a broken allocator should miss, however busy the machine.
template <typename Condition>
bool eventually(Condition holds) {
  const uint64_t deadline = now_ms() + 90'000;
  while (!holds()) {
    if (now_ms() > deadline) return false;
    sleep_ms(20);
  }
  return true;
}

// Hides a value from the compiler, which knows what malloc promises and what is undefined.
template <typename T>
T opaque(T value) {
  asm volatile("" : "+r"(value) : : "memory");
  return value;
}

inline uintptr_t address_of(const void* pointer) {
  return opaque(reinterpret_cast<uintptr_t>(pointer));
}

}  // namespace test

// `settings` are environment variables for the test's process, separated by spaces.
#define TEST_WITH(name, settings)                             \
  static void name();                                         \
  static const test::Case case_##name(#name, settings, name); \
  static void name()

#define TEST(name) TEST_WITH(name, "")

// Not listed: a test starts it in a new process, with run_scenario().
#define SCENARIO(name) TEST_WITH(name, nullptr)

#define CHECK_THAT(condition, ...) \
  ((condition) ? (void)0 : test::fail(__FILE__, __LINE__, __VA_ARGS__))

#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
