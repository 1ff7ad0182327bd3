// What the functions that the library exports have in common.
#pragma once

#include <sys/socket.h>

#include "os/symbols.h"

#define OAKUM_EXPORT __attribute__((visibility("default")))

// Defines one of libc's functions under a C++ name of its own, so that it cannot clash with one
// libc's way of declaring it.
#define OAKUM_INTERPOSE(Result, name, ...)                       \
  OAKUM_EXPORT Result interposed_##name(__VA_ARGS__) asm(#name); \
  Result interposed_##name(__VA_ARGS__)

// One that passes the call on, to next_NAME.get(). Variadic arguments are passed like named ones.
#define OAKUM_FORWARD(Result, name, ...)                         \
  static constinit Next<Result(__VA_ARGS__)> next_##name(#name); \
  OAKUM_INTERPOSE(Result, name, __VA_ARGS__)

// A second name for one of them, as libc has for large files.
#define OAKUM_ALIAS(name, original)                                         \
  OAKUM_EXPORT decltype(interposed_##original) interposed_##name asm(#name) \
      __attribute__((alias(#original)))

namespace oakum::entry {

// The program brought its own allocator, so every call is passed on as if we were not loaded.
extern Published<bool> standing_aside;

// The library has loaded, and found that the program's malloc is ours.
extern Published<bool> serving;

// The definition that ours hides. Looked up on first use.
template <typename Signature>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  Signature* get() {
    if (function_.get() == nullptr) {
      function_.set(reinterpret_cast<Signature*>(os::find_next_function(name_)));
    }
    return function_.get();
  }

 private:
  const char* name_;
  Published<Signature*> function_;
};

// Hides a function's address from the compiler, which would assume that it cannot be interposed.
template <typename Function>
Function* as_bound_at_run_time(Function* function) {
  asm("" : "+r"(function));
  return function;
}

// Prepares the watched heap for a system call. True if nothing is left for the kernel to do.
bool emulate_memory_call(long number, long address, long bytes, long detail, long flags);
// Follows a call that has succeeded.
void after_memory_call(long number, long address, long bytes, long detail, long flags);
void prepare_for_pinning(long number, long second_argument, long third_argument);
void note_received_files(const msghdr& message);

// Returns `file`, which open() gave for this path.
int after_opening(int file, const char* path, int flags);
// libc's syscall(), kept apart from pauses and merges where it has to be.
long forward_system_call(long number, long a, long b, long c, long d, long e, long f);

void register_fork_handlers();

// The allocator that ours hides, as far as it is used while ours serves the program.
inline constinit Next<void*(size_t, size_t)> next_aligned_alloc("aligned_alloc");
inline constinit Next<void*(void*, size_t)> next_realloc("realloc");
inline constinit Next<void(void*)> next_free("free");
inline constinit Next<size_t(void*)> next_usable_size("malloc_usable_size");

}  // namespace oakum::entry
