/* For gcc on x86-64. A call costs more than all that a hook does, so the assembler is taught to put
   the hook's common cases in its place: an address outside the heap, and a chunk that this thread
   owns. The rest still makes the call. The registers are those that the call would have spoiled.

   This is record() of access.h, and hooks.cc checks the offsets. A change to them needs a new
   number in the two symbols, so that objects compiled before it fail to link. */
#pragma GCC system_header

/* clang-format off */
__asm__(
    ".ifndef .Loakum_defined\n"
    ".set .Loakum_defined, 1\n"

    ".macro oakum_hook bytes, counter, hook\n"
    "  movq __oakum_tables_1@GOTPCREL(%rip), %rdx\n"
    "  movq %rdi, %rax\n"
    "  shrq $26, %rax\n"
    "  movq 64(%rdx,%rax,8), %rax\n"          /* the region */
    "  testq %rax, %rax\n"
    "  jz .Loakum_done\\@\n"
    "  movl %edi, %esi\n"
    "  andl $0x3ffffff, %esi\n"
    "  movl %esi, %ecx\n"
    "  shrl $12, %ecx\n"
    "  movl (%rax,%rcx,4), %ecx\n"            /* the chunk that fills the page */
    "  testl %ecx, %ecx\n"
    "  jnz .Loakum_found\\@\n"
    "  shrl $4, %esi\n"
    "  orl 65536(%rax,%rsi,4), %ecx\n"        /* or the granule */
    "  jz .Loakum_done\\@\n"
    ".Loakum_found\\@:\n"
    "  shlq $7, %rcx\n"
    "  addq 8(%rdx), %rcx\n"                  /* its record */
    "  movq __oakum_thread_1@GOTTPOFF(%rip), %rax\n"
    "  movl %fs:(%rax), %eax\n"
    "  cmpl (%rcx), %eax\n"                   /* owner */
    "  jne .Loakum_call\\@\n"
    "  cmpq 32(%rcx), %rdi\n"                 /* low */
    "  jb .Loakum_call\\@\n"
    "  incq \\counter(%rcx)\n"
    "  movq (%rdx), %rax\n"
    "  movq %rax, 8(%rcx)\n"                  /* last_access */
    "  addq $\\bytes, %rdi\n"
    "  cmpq 40(%rcx), %rdi\n"                 /* high */
    "  jbe .Loakum_done\\@\n"
    "  movq %rdi, 40(%rcx)\n"
    "  jmp .Loakum_done\\@\n"
    ".Loakum_call\\@:\n"
    "  callq \\hook@PLT\n"
    ".Loakum_done\\@:\n"
    "  .set .Loakum_replaced, 1\n"
    ".endm\n"

    ".macro oakum_try bytes, counter, hook, target:vararg\n"
    "  .ifc \"\\target\",\"\\hook@PLT\"\n"
    "    oakum_hook \\bytes, \\counter, \\hook\n"
    "  .endif\n"
    "  .ifc \"\\target\",\"\\hook\"\n"
    "    oakum_hook \\bytes, \\counter, \\hook\n"
    "  .endif\n"
    ".endm\n"

    /* Any other call is assembled as it was written, with the macro out of the way. */
    ".macro oakum_watch_calls\n"
    "  .macro call target:vararg\n"
    "    .set .Loakum_replaced, 0\n"
    "    .irp bytes, 1, 2, 4, 8, 16\n"
    "      oakum_try \\bytes, 16, __tsan_read\\bytes, \\target\n"
    "      oakum_try \\bytes, 24, __tsan_write\\bytes, \\target\n"
    "    .endr\n"
    "    .if .Loakum_replaced == 0\n"
    "      .purgem call\n"
    "      call \\target\n"
    "      oakum_watch_calls\n"
    "    .endif\n"
    "  .endm\n"
    ".endm\n"
    "oakum_watch_calls\n"
    ".endif");
/* clang-format on */
