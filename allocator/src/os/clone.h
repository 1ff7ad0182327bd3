#pragma once

#include "os/syscall.h"

namespace oakum::os {

// Starts a task that runs `body` on the given stack and then exits with status 0. The last two
// arguments count only with CLONE_SETTLS, and with CLONE_PARENT_SETTID or CLONE_CHILD_CLEARTID.
// Returns its id or -errno.
inline long clone_task(long flags, void (*body)(), uintptr_t stack_top, uintptr_t thread_pointer,
                       void* id_word) {
  if (!filters_allow({SYS_clone, {flags}})) return -EPERM;
#if defined(__x86_64__)
  long result = SYS_clone;
  register void* child_id asm("r10") = id_word;
  register uintptr_t tls asm("r8") = thread_pointer;
  register void (*function)() asm("r9") = body;
  asm volatile(
      "syscall; test %%eax, %%eax; jnz 1f;"
      "xor %%ebp, %%ebp; call *%%r9; mov %[exit], %%eax; xor %%edi, %%edi; syscall; 1:"
      : "+a"(result)
      : "D"(flags), "S"(stack_top), "d"(id_word), "r"(child_id), "r"(tls),
        "r"(function), [exit] "i"(SYS_exit)
      : "rcx", "r11", "memory", "cc");
#else
  register long result asm("x0") = flags;
  register uintptr_t stack asm("x1") = stack_top;
  register void* parent_id asm("x2") = id_word;
  register uintptr_t tls asm("x3") = thread_pointer;
  register void* child_id asm("x4") = id_word;
  register void (*function)() asm("x5") = body;
  register long number asm("x8") = SYS_clone;
  asm volatile("svc 0; cbnz x0, 1f; mov x29, 0; blr x5; mov x8, %[exit]; mov x0, 0; svc 0; 1:"
               : "+r"(result)
               : "r"(stack), "r"(parent_id), "r"(tls), "r"(child_id), "r"(function),
                 "r"(number), [exit] "i"(SYS_exit)
               : "memory");
#endif
  return result;
}

}  // namespace oakum::os
