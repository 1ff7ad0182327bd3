#include "exact/detours.h"

#include <pthread.h>

#include "exact/access.h"
#include "exact/import_rules.h"
#include "sites/stack_walk.h"

// Each stub loads its number into a scratch register. The common part saves every register that can
// carry an argument. oakum_before_detour calls no library, so the vectors' upper halves survive
// too.
#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .balign 16
  .hidden oakum_detours
oakum_detours:
  .cfi_startproc
  .set oakum_stub, 0
  .rept 16384
  endbr64
  mov $oakum_stub, %r11d
  .byte 0xe9
  .long 1f - . - 4
  int3
  .set oakum_stub, oakum_stub + 1
  .endr
1:
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
  push %\register
  .cfi_adjust_cfa_offset 8
  .endr
  sub $128, %rsp
  .cfi_adjust_cfa_offset 128
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups %xmm\n, 16 * \n(%rsp)
  .endr
  mov %r11d, %edi
  lea 128(%rsp), %rsi
  call oakum_before_detour
  mov %rax, %r11
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups 16 * \n(%rsp), %xmm\n
  .endr
  add $128, %rsp
  .cfi_adjust_cfa_offset -128
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
  pop %\register
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .balign 16
  .hidden oakum_detours
oakum_detours:
  .cfi_startproc
  .set oakum_stub, 0
  .rept 16384
  hint 34
  mov x17, oakum_stub
  b 1f
  nop
  .set oakum_stub, oakum_stub + 1
  .endr
1:
  stp x8, x30, [sp, -208]!
  .cfi_adjust_cfa_offset 208
  .cfi_rel_offset x30, 8
  stp x0, x1, [sp, 16]
  stp x2, x3, [sp, 32]
  stp x4, x5, [sp, 48]
  stp x6, x7, [sp, 64]
  stp q0, q1, [sp, 80]
  stp q2, q3, [sp, 112]
  stp q4, q5, [sp, 144]
  stp q6, q7, [sp, 176]
  mov x0, x17
  add x1, sp, 16
  bl oakum_before_detour
  mov x17, x0
  ldp x0, x1, [sp, 16]
  ldp x2, x3, [sp, 32]
  ldp x4, x5, [sp, 48]
  ldp x6, x7, [sp, 64]
  ldp q0, q1, [sp, 80]
  ldp q2, q3, [sp, 112]
  ldp q4, q5, [sp, 144]
  ldp q6, q7, [sp, 176]
  ldp x8, x30, [sp], 208
  .cfi_adjust_cfa_offset -208
  .cfi_restore x30
  br x17
  .cfi_endproc
  .popsection
)");
#endif

extern "C" __attribute__((visibility("hidden"))) const char oakum_detours[];

namespace oakum::exact {
namespace {

constexpr size_t kStubCount = 16384;
constexpr size_t kStubBytes = 16;

struct Detour {
  uintptr_t target;
  const char* rule;
};

OAKUM_TABLE Detour detours[kStubCount] = {};
size_t detour_count;

// Far enough for a z_stream, an iovec or a std::string to give up its buffers.
constexpr size_t kFollowedBytes = 64;
constexpr size_t kLongestNumber = 32;
constexpr size_t kNearStackBytes = 64 * kKiB;

// The program may have protected a page that lies wholly in its chunk.
bool is_protected(uintptr_t page, const Chunk& chunk) {
  return page >= chunk.start && page + os::kSmallestPageBytes <= chunk.end() &&
         !os::is_readable(page);
}

// Even if the chunk was lent before, since it may point to other buffers by now.
void follow_into_chunk(uintptr_t address, const Chunk& chunk) {
  const uintptr_t end = min(address + kFollowedBytes, chunk.end());
  for (uintptr_t page = round_down(address, os::kSmallestPageBytes); page < end;
       page += os::kSmallestPageBytes) {
    if (is_protected(page, chunk)) return;
  }
  for (; address + sizeof address <= end; address += sizeof address) {
    record_loan(*pointer_to<void*>(address));
  }
}

// The walker reads without faulting. What lies above a thread's own record is not its stack.
void follow_into_stack(uintptr_t address, uintptr_t stack) {
  const uintptr_t reach = min(kNearStackBytes, address_of(__builtin_thread_pointer()) - stack);
  if (address - stack >= reach) return;
  constexpr sites::Step kNextWord{sizeof address, -int{sizeof address}, 0,
                                  sites::Step::kStackPointer};
  sites::StackWalker walker(stack);
  for (uintptr_t at = address; at < min(address + kFollowedBytes, stack + reach); at += sizeof at) {
    sites::Frame word{0, at, 0};
    if (walker.step(word, kNextWord)) record_loan(pointer_to(word.pc));
  }
}

// A register may hold anything, so it is followed only into a chunk or into the callers' frames.
void lend_what_it_points_to(uintptr_t address, uintptr_t stack) {
  if (address % sizeof address != 0) return;
  const Chunk* chunk = chunk_map::find(pointer_to(address));
  chunk != nullptr ? follow_into_chunk(address, *chunk) : follow_into_stack(address, stack);
}

}  // namespace

extern "C" __attribute__((used)) uintptr_t oakum_before_detour(size_t stub,
                                                               const uintptr_t* arguments) {
  const Detour& detour = detours[stub];
  for (size_t i = 0; detour.rule[i] != '\0'; ++i) {
    const void* pointer = pointer_to(arguments[i]);
    switch (static_cast<Use>(detour.rule[i])) {
      case kIgnores:
        break;
      case kReadsString:
        record_string(pointer, Access::kRead);
        break;
      case kReadsNumber:
        record_string(pointer, Access::kRead, kLongestNumber);
        break;
      case kReadsBlock:
        record_read(pointer, arguments[i + 1]);
        break;
      case kReadsLinks:
        record_read(pointer, 2 * sizeof pointer);
        break;
      case kUpdatesLinks:
        record_update(pointer, 2 * sizeof pointer);
        break;
      case kReadsNode:
        record_read(pointer, 4 * sizeof pointer);
        break;
      case kUpdatesNode:
        record_update(pointer, 4 * sizeof pointer);
        break;
      case kUpdatesLock:
        record_update(pointer, sizeof(pthread_mutex_t));
        break;
      case kBorrowsAll:
        lend_what_it_points_to(arguments[i], address_of(arguments));
        [[fallthrough]];
      case kBorrows:
        record_loan(pointer);
        break;
    }
  }
  return detour.target;
}

uintptr_t detour_to(uintptr_t target, const char* rule) {
  size_t stub = 0;
  while (stub < detour_count && (detours[stub].target != target || detours[stub].rule != rule))
    ++stub;
  if (stub == kStubCount) return target;
  if (stub == detour_count) detours[detour_count++] = {target, rule};
  return address_of(oakum_detours) + stub * kStubBytes;
}

}  // namespace oakum::exact
