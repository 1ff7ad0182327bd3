// os/ is the only layer that talks to the kernel. It depends on base/.
//
// Calls bypass libc, so they leave errno alone, cannot be interposed, are no cancellation points,
// and work on threads that libc does not know about. They return -errno on failure.
// One that a seccomp filter is known to forbid is not made, and returns -EPERM.
#pragma once

#include <errno.h>
#include <sys/syscall.h>

#include "base/basics.h"
#include "os/seccomp_filter.h"

namespace oakum::os {

inline long raw_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                     long f = 0) {
#if defined(__x86_64__)
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0"
               : "+r"(x0)
               : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
               : "memory");
  return x0;
#else
#error "oakum supports x86-64 and arm64"
#endif
}

// Kept up by os/sandbox.cc. All is sequentially consistent, so that a call either sees a new filter
// or is counted as under way by the thread that is about to install it.
struct CallGate {
  std::atomic<SeccompFilter*> newest_filter;
  std::atomic<uint32_t> calls_under_way;
};
inline constinit CallGate gate{};
inline OAKUM_THREAD_LOCAL bool thread_has_own_filter;

inline bool filters_allow(const SystemCallRequest& request,
                          bool has_own_filter = thread_has_own_filter) {
  using Binds = SeccompFilter::Binds;
  const Binds least = has_own_filter ? Binds::kItsThreads : Binds::kEveryThread;
  for (const SeccompFilter* each = gate.newest_filter; each != nullptr; each = each->older) {
    if (each->binds >= least && !each->allows(request)) return false;
  }
  return true;
}

OAKUM_NOINLINE inline long gated_call(const SystemCallRequest& request) {
  // A wait may last for ever, and no filter for several threads forbids it.
  const uint32_t counted = request.number != SYS_futex ? 1 : 0;
  const auto& [a, b, c, d, e, f] = request.arguments;
  gate.calls_under_way += counted;
  const long result = filters_allow(request) ? raw_call(request.number, a, b, c, d, e, f) : -EPERM;
  gate.calls_under_way -= counted;
  return result;
}

template <typename... Arguments>
long call(long number, Arguments... arguments) {
  return gated_call({number, {(long)arguments...}});  // NOLINT: takes integers and pointers alike
}

inline bool failed(long result) { return result < 0 && result > -4096; }

inline int process_id() { return static_cast<int>(call(SYS_getpid)); }

}  // namespace oakum::os
