// Places where a program may keep its only pointer to an object.
#pragma once

#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "support/process.h"
#include "support/scans.h"

namespace test {

// Each object has at least this many bytes.
constexpr size_t kLeastHiddenBytes = 32 * kKiB;

// Both deal in disguised addresses, and are called through run_apart(). Afterwards no copy is left.
struct HidingPlace {
  const char* name;
  void (*hide)(uintptr_t disguised);
  uintptr_t (*recover)();
};

namespace hiding {

constexpr size_t kPageBytes = 4096;

// In memory, so that the address passes through no register.
inline void flip(uintptr_t& word) { asm volatile("notq %0" : "+m"(word)); }

inline void put(uintptr_t& word, uintptr_t disguised) { flip(word = disguised); }

inline uintptr_t take(uintptr_t& word) {
  flip(word);
  return word;
}

inline uintptr_t* map(size_t bytes, int flags = MAP_PRIVATE) {
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(start != MAP_FAILED);
  return static_cast<uintptr_t*>(start);
}

// A thread runs `hold`, which writes to `held` and then reads from `released`.
template <uintptr_t (*hold)(uintptr_t disguised, int held, int released)>
struct InThread {
  static constexpr size_t kStackBytes = 256 * kKiB;
  static inline int held[2], released[2];
  static inline uintptr_t value;
  static inline void* stack;
  static inline pthread_t thread;

  static void hide(uintptr_t disguised) {
    value = disguised;
    stack = map(kStackBytes);
    pthread_attr_t attributes;
    const auto start = [](void*) -> void* {
      value = hold(value, held[1], released[0]);
      return nullptr;
    };
    CHECK(pipe(held) == 0 && pipe(released) == 0 && pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstack(&attributes, stack, kStackBytes) == 0 &&
          pthread_create(&thread, &attributes, start, nullptr) == 0);
    char byte = 0;
    CHECK(read(held[0], &byte, 1) == 1);
  }

  static uintptr_t recover() {
    CHECK(write(released[1], "", 1) == 1 && pthread_join(thread, nullptr) == 0);
    munmap(stack, kStackBytes);
    return value;
  }
};

inline void wait(int held, int released) {
  char byte = 0;
  CHECK(write(held, "", 1) == 1 && read(released, &byte, 1) == 1);
}

#define HIDING_WAIT \
  "mov $1, %%eax; mov %[held], %%edi; syscall; xor %%eax, %%eax; mov %[released], %%edi; syscall;"

inline uintptr_t in_register(uintptr_t value, int held, int released) {
  char byte = 0;
  asm volatile("not %[value];" HIDING_WAIT "not %[value]"
               : [value] "+&r"(value)
               : [held] "r"(held), [released] "r"(released), "S"(&byte), "d"(1L)
               : "rax", "rdi", "rcx", "r11", "memory");
  return value;
}

inline uintptr_t in_vector(uintptr_t value, int held, int released) {
  char byte = 0;
  asm volatile("movq %[value], %%xmm9; pcmpeqd %%xmm10, %%xmm10; pxor %%xmm10, %%xmm9;" HIDING_WAIT
               "pxor %%xmm10, %%xmm9; movq %%xmm9, %[value]"
               : [value] "+&r"(value)
               : [held] "r"(held), [released] "r"(released), "S"(&byte), "d"(1L)
               : "rax", "rdi", "rcx", "r11", "xmm9", "xmm10", "memory");
  return value;
}

inline uintptr_t in_thread_local(uintptr_t disguised, int held, int released) {
  static thread_local uintptr_t word;
  put(word, disguised);
  wait(held, released);
  return take(word);
}

// The pointer goes by way of a page that is then unmapped.
inline uintptr_t as_signal_stack(uintptr_t disguised, int held, int released) {
  auto* stack = reinterpret_cast<stack_t*>(map(kPageBytes));
  stack->ss_size = kLeastHiddenBytes;
  put(*reinterpret_cast<uintptr_t*>(&stack->ss_sp), disguised);
  CHECK(sigaltstack(stack, nullptr) == 0 && munmap(stack, kPageBytes) == 0);
  wait(held, released);
  return disguised;
}

// Its stack is an object, which only its saved context points to.
struct InCoroutine {
  static inline ucontext_t caller, coroutine;
  static inline uintptr_t value;

  static void hide(uintptr_t disguised) {
    value = disguised;
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = {calloc(1, 64 * kKiB), 0, 64 * kKiB};
    coroutine.uc_link = &caller;
    makecontext(
        &coroutine,
        [] {
          uintptr_t word = 0;
          put(word, value);
          swapcontext(&coroutine, &caller);
          value = take(word);
        },
        0);
    coroutine.uc_stack = {};
    CHECK(swapcontext(&caller, &coroutine) == 0);
  }

  static uintptr_t recover() {
    CHECK(swapcontext(&caller, &coroutine) == 0);
    return value;
  }
};

// In the middle of a gigabyte that is otherwise untouched.
template <int Flags, int Protection, int Advice = MADV_NORMAL>
struct InMapping {
  static constexpr size_t kBytes = 1024 * kMiB;
  static inline uintptr_t* start;

  static uintptr_t& word() { return start[kBytes / 2 / sizeof *start + 5]; }

  static void hide(uintptr_t disguised) {
    start = map(kBytes, Flags);
    put(word(), disguised);
    CHECK(madvise(start, kBytes, Advice) == 0 && mprotect(start, kBytes, Protection) == 0);
  }

  static uintptr_t recover() {
    CHECK(mapping_has_flag(start, "dc") == (Advice == MADV_DONTFORK));
    CHECK(mapping_has_flag(start, "wf") == (Advice == MADV_WIPEONFORK));
    CHECK(mprotect(start, kBytes, PROT_READ | PROT_WRITE) == 0);
    return take(word());
  }
};

struct InProtectedObject {
  static inline uintptr_t* page;

  static void hide(uintptr_t disguised) {
    page = static_cast<uintptr_t*>(aligned_alloc(kPageBytes, kPageBytes));
    put(page[7], disguised);
    CHECK(mprotect(page, kPageBytes, PROT_NONE) == 0);
  }

  static uintptr_t recover() {
    CHECK(mprotect(page, kPageBytes, PROT_READ | PROT_WRITE) == 0);
    return take(page[7]);
  }
};

struct InEpollData {
  static inline int set, ends[2];

  static void hide(uintptr_t disguised) {
    epoll_event event{EPOLLOUT, {reveal(disguised)}};
    set = epoll_create1(EPOLL_CLOEXEC);
    CHECK(pipe(ends) == 0 && epoll_ctl(set, EPOLL_CTL_ADD, ends[1], &event) == 0);
  }

  static uintptr_t recover() {
    epoll_event event{};
    CHECK(epoll_wait(set, &event, 1, -1) == 1 && close(set) == 0);
    return disguise(event.data.ptr);
  }
};

// In the program's data, at a byte offset, with something added.
template <size_t Offset, uintptr_t Added>
struct InData {
  alignas(8) static inline uint8_t bytes[24];

  static void hide(uintptr_t disguised) {
    const uintptr_t word = ~disguised + Added;
    memset(bytes, 0x55, sizeof bytes);
    memcpy(bytes + Offset, &word, sizeof word);
  }

  static uintptr_t recover() {
    uintptr_t word = 0;
    memcpy(&word, bytes + Offset, sizeof word);
    memset(bytes, 0, sizeof bytes);
    return ~(word - Added);
  }
};

template <typename Place>
constexpr HidingPlace place(const char* name) {
  return {name, Place::hide, Place::recover};
}

constexpr int kWritable = PROT_READ | PROT_WRITE;

inline constexpr HidingPlace kPlaces[] = {
    place<InThread<in_register>>("a register"),
    place<InThread<in_vector>>("a vector register"),
    place<InThread<in_thread_local>>("thread-local data"),
    place<InThread<as_signal_stack>>("sigaltstack"),
    place<InCoroutine>("a coroutine's stack"),
    place<InMapping<MAP_PRIVATE, kWritable>>("a private mapping"),
    place<InMapping<MAP_PRIVATE, PROT_READ>>("a read-only mapping"),
    place<InMapping<MAP_PRIVATE, PROT_NONE>>("a mapping with no access"),
    place<InMapping<MAP_PRIVATE, kWritable, MADV_DONTFORK>>("a mapping that is not forked"),
    place<InMapping<MAP_PRIVATE, kWritable, MADV_WIPEONFORK>>("a mapping that a fork wipes"),
    place<InMapping<MAP_SHARED, kWritable>>("a shared mapping"),
    place<InProtectedObject>("an object with no access"),
    place<InEpollData>("epoll_data"),
    place<InData<8, kLeastHiddenBytes - 1>>("an interior pointer"),
    place<InData<8, 0xfff9'8000'0000'0001>>("a tagged pointer"),
    place<InData<3, 0>>("a packed record"),
};

}  // namespace hiding
}  // namespace test
