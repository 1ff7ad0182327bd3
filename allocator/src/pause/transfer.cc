#include "pause/transfer.h"

#include <poll.h>
#include <sys/uio.h>

#include "os/program_notes.h"

#if defined(__x86_64__)
namespace oakum::os::pause {
namespace {

// What is left to do: one call, and then one for each further vector.
struct Rest {
  long number;
  uint64_t arguments[6];
  uint64_t moved;
  const iovec* vectors;
  uint32_t vector_count;
  int8_t buffer_at;  // which argument; -1 if the kernel keeps the position
  int8_t bytes_at;
  int16_t readiness;  // what to poll for before each call, or 0
};

// Lies below the red zone of the thread's stack, where a signal's frame would.
struct Detour {
  uint64_t rdi, rsi, rdx, r10, r8, r9, flags, rip;
  Rest rest;
  char red_zone[128];
};
static_assert(sizeof(Detour) == 272 && offsetof(Detour, rest) == 64, "take_detour has these");

// In r9 during the detour's own calls. Those that take a sixth argument see only its lower half.
constexpr uint64_t kOnDetour = 0x6f61'6b75'0000'0000;
constexpr uint64_t kMostBytesPerCall = 0x7fff'f000;

// The next three run on the program's thread, amid code that expects a system call to leave its
// vector registers alone.
#define OAKUM_ON_DETOUR __attribute__((target("general-regs-only")))

// A later pause that cuts this call short clears r9, where a signal would not.
OAKUM_ON_DETOUR OAKUM_INLINE long detour_call(long number, const uint64_t* arguments,
                                              bool& was_paused) {
  register uint64_t r10 asm("r10") = arguments[3];
  register uint64_t r8 asm("r8") = arguments[4];
  register uint64_t r9 asm("r9") = kOnDetour;
  asm volatile("syscall"
               : "+a"(number), "+r"(r9)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8)
               : "rcx", "r11", "memory");
  was_paused = r9 != kOnDetour;
  return number;
}

// Waiting here, and not in the transfer, lets any handler end the wait as it would have ended the
// original call, SA_RESTART or not. It also leaves a socket's error for the program's next call.
OAKUM_ON_DETOUR OAKUM_INLINE bool becomes_ready(const Rest& rest) {
  if (rest.readiness == 0) return true;
  pollfd wanted{static_cast<int>(rest.arguments[0]), rest.readiness, 0};
  long result = SYS_poll;
  asm volatile("syscall"
               : "+a"(result)
               : "D"(&wanted), "S"(1), "d"(-1)
               : "rcx", "r9", "r11", "memory");
  const int ends = rest.readiness == POLLOUT ? POLLERR | POLLHUP : POLLERR;
  return result == 1 && (wanted.revents & ends) == 0;
}

OAKUM_ON_DETOUR __attribute__((used)) uint64_t move_rest(Rest& rest) asm("oakum_move_rest");
OAKUM_ON_DETOUR uint64_t move_rest(Rest& rest) {
  uint64_t& bytes = rest.arguments[rest.bytes_at];
  for (;;) {
    for (; bytes == 0; ++rest.vectors, --rest.vector_count) {
      if (rest.vector_count == 0) return rest.moved;
      rest.arguments[1] = reinterpret_cast<uintptr_t>(rest.vectors->iov_base);
      bytes = rest.vectors->iov_len;
    }
    if (bytes > kMostBytesPerCall - rest.moved) bytes = kMostBytesPerCall - rest.moved;
    if (bytes == 0 || !becomes_ready(rest)) return rest.moved;
    bool was_paused = false;
    const long count = detour_call(rest.number, rest.arguments, was_paused);
    if (count <= 0) return rest.moved;
    rest.moved += count;
    bytes -= count;
    if (rest.buffer_at >= 0) rest.arguments[rest.buffer_at] += count;
    if (bytes != 0 && !was_paused) return rest.moved;
  }
}

// Entered with the stack pointer at a Detour. Leaves every register as the system call would have,
// which loses rcx and r11. The unwind rules let a cancelled thread, or a debugger, get through.
__attribute__((naked)) void take_detour() {
  asm(".cfi_def_cfa_offset 272; .cfi_offset %rip, -216;"
      "lea 64(%rsp), %rdi; call oakum_move_rest;"
      "mov (%rsp), %rdi; mov 8(%rsp), %rsi; mov 16(%rsp), %rdx;"
      "mov 24(%rsp), %r10; mov 32(%rsp), %r8; mov 40(%rsp), %r9;"
      "mov 48(%rsp), %r11; mov 56(%rsp), %rcx;"
      "push %r11; .cfi_adjust_cfa_offset 8; popfq; .cfi_adjust_cfa_offset -8;"
      "lea 272(%rsp), %rsp; .cfi_def_cfa_offset 0; .cfi_register %rip, %rcx;"
      "jmp *%rcx");
}

// Each of these returns false if nothing is left.
bool skip_moved_bytes(Rest& rest, int8_t buffer_at, int8_t bytes_at) {
  rest.buffer_at = buffer_at;
  rest.bytes_at = bytes_at;
  if (rest.arguments[bytes_at] <= rest.moved) return false;
  rest.arguments[bytes_at] -= rest.moved;
  if (buffer_at >= 0) rest.arguments[buffer_at] += rest.moved;
  return true;
}

bool skip_moved_vectors(Rest& rest, uintptr_t vectors, size_t count) {
  constexpr size_t kBatch = 64;
  iovec batch[kBatch] = {};
  uint64_t to_skip = rest.moved;
  for (size_t index = 0; index < count; ++index) {
    const uintptr_t address = vectors + index * sizeof(iovec);
    const size_t bytes = min(count - index, kBatch) * sizeof(iovec);
    if (index % kBatch == 0 && copy_from_program(batch, address, bytes) != bytes) return false;
    const iovec& vector = batch[index % kBatch];
    if (vector.iov_len > to_skip) {
      rest.arguments[1] = address_of(vector.iov_base) + to_skip;
      rest.arguments[2] = vector.iov_len - to_skip;
      rest.buffer_at = 1;
      rest.bytes_at = 2;
      rest.vectors = pointer_to<const iovec>(address) + 1;
      rest.vector_count = count - index - 1;
      return true;
    }
    to_skip -= vector.iov_len;
  }
  return false;
}

// Goes on with send or recv. The address and any control data went with the first part.
bool skip_moved_message(Rest& rest, bool receiving) {
  const bool has_header = rest.number == SYS_sendmsg || rest.number == SYS_recvmsg;
  const auto flags = static_cast<uint32_t>(rest.arguments[has_header ? 2 : 3]);
  if ((flags & ~(MSG_NOSIGNAL | MSG_MORE | MSG_WAITALL | MSG_CMSG_CLOEXEC)) != 0) return false;
  if (receiving && (flags & MSG_WAITALL) == 0) return false;
  rest.number = receiving ? SYS_recvfrom : SYS_sendto;
  rest.arguments[3] = flags;
  rest.arguments[4] = 0;
  if (!has_header) return skip_moved_bytes(rest, 1, 2);
  msghdr header{};
  return copy_from_program(&header, rest.arguments[1], sizeof header) == sizeof header &&
         !(receiving && header.msg_control != nullptr) &&
         skip_moved_vectors(rest, address_of(header.msg_iov), header.msg_iovlen);
}

bool may_wait_on(const Thread& thread, Rest& rest, int16_t readiness) {
  const FileKind kind = thread.kind_of(rest.arguments[0]);
  if (kind != FileKind::kPipe && kind != FileKind::kSocket && kind != FileKind::kTerminal) {
    return false;
  }
  // Polling would outwait the socket's own timeout.
  if (kind != FileKind::kSocket || !notes.sockets_have_limits.get()) rest.readiness = readiness;
  return thread.is_blocking(rest.arguments[0]);
}

// Only calls that would not have returned early by themselves, or that then just return 0 again.
bool plan_rest(const Thread& thread, Rest& rest) {
  const uint64_t descriptor = rest.arguments[0];
  switch (rest.number) {
    case SYS_write:
      return skip_moved_bytes(rest, 1, 2) && may_wait_on(thread, rest, POLLOUT);
    case SYS_writev:
      rest.number = SYS_write;
      return skip_moved_vectors(rest, rest.arguments[1], rest.arguments[2]) &&
             may_wait_on(thread, rest, POLLOUT);
    case SYS_sendto:
    case SYS_sendmsg:
      return skip_moved_message(rest, false) && may_wait_on(thread, rest, POLLOUT);
    case SYS_recvfrom:
    case SYS_recvmsg:
      return skip_moved_message(rest, true) && thread.is_stream_socket(descriptor) &&
             may_wait_on(thread, rest, POLLIN);
    case SYS_read:
      return skip_moved_bytes(rest, 1, 2) && thread.kind_of(descriptor) == FileKind::kGenerator;
    case SYS_getrandom:
      return skip_moved_bytes(rest, 0, 1);
    case SYS_sendfile: {
      const FileKind kind = thread.kind_of(descriptor);
      return skip_moved_bytes(rest, -1, 3) && thread.is_blocking(descriptor) &&
             (kind == FileKind::kSocket || kind == FileKind::kRegular);
    }
    case SYS_copy_file_range:
      return skip_moved_bytes(rest, -1, 4);
    default:
      return false;
  }
}

}  // namespace

bool arrange_rest_of_transfer(const Thread& thread, const SystemCall& transfer,
                              user_regs_struct& registers) {
  if (registers.r9 == kOnDetour) {
    registers.r9 = 0;
    return true;
  }
  if (registers.rax >= kMostBytesPerCall) return false;
  Detour detour{registers.rdi,
                registers.rsi,
                registers.rdx,
                registers.r10,
                registers.r8,
                registers.r9,
                registers.eflags,
                registers.rip,
                {},
                {}};
  Rest& rest = detour.rest;
  rest.number = transfer.number;
  __builtin_memcpy(rest.arguments, transfer.arguments, sizeof rest.arguments);
  rest.moved = registers.rax;
  if (!plan_rest(thread, rest)) return false;

  const uintptr_t address = registers.rsp - sizeof detour;
  constexpr size_t kBytes = offsetof(Detour, red_zone);
  if (copy_to_program(address, &detour, kBytes) != kBytes) return false;
  registers.rsp = address;
  registers.rip = reinterpret_cast<uintptr_t>(take_detour);
  return true;
}

}  // namespace oakum::os::pause
#endif
