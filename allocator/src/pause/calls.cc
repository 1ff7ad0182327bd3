#include "pause/calls.h"

#include <sys/ptrace.h>

#include "os/clock.h"
#include "os/program_notes.h"
#include "pause/transfer.h"

#if defined(__x86_64__)
namespace oakum::os::pause {
namespace {

// The kernel's ERESTARTNOHAND: make the call again, or return EINTR if a handler runs first.
constexpr long kRestartUnlessHandled = -514;

// Not in every libc's headers.
constexpr long kEpollPwait2 = 441;
constexpr long kFutexWaitv = 449;

bool is_timed_epoll(const SystemCall& wait) {
  return (wait.number == SYS_epoll_wait || wait.number == SYS_epoll_pwait) &&
         static_cast<int>(wait.arguments[3]) >= 0;
}

// 0 if the call did not come through libc.
uint64_t noted_deadline_ns(const SystemCall& wait) {
  uint64_t words[64] = {};
  const size_t count = copy_from_program(words, wait.stack, sizeof words) / sizeof *words;
  return WaitNote::find_deadline_ns(words, count, wait.stack, wait.arguments[1]);
}

bool can_resume_read(FileKind kind) {
  return kind == FileKind::kPipe || kind == FileKind::kEvents ||
         (kind == FileKind::kSocket && !notes.sockets_have_limits.get());
}

// Whether a thread that has been blocked here for any length of time can go on as if undisturbed.
bool can_resume(const Thread& thread, const SystemCall& blocked) {
  const uint64_t* arguments = blocked.arguments;
  switch (blocked.number) {
    // These have no timeout, or the kernel knows what is left of it.
    case SYS_futex:
    case kFutexWaitv:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
      return true;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      // Once another thread has closed the set, the call could not be made again.
      return thread.kind_of(arguments[0]) == FileKind::kEpoll &&
             (!is_timed_epoll(blocked) || noted_deadline_ns(blocked) != 0);
    case SYS_rt_sigtimedwait:
      return arguments[2] == 0;
    case kEpollPwait2:
    case SYS_semtimedop:
      return arguments[3] == 0;
    case SYS_io_getevents:
      return arguments[1] <= 1 && arguments[4] == 0;
    case SYS_recvfrom:
    case SYS_recvmsg:
      if ((arguments[blocked.number == SYS_recvmsg ? 2 : 3] & MSG_WAITALL) != 0) return false;
      [[fallthrough]];
    case SYS_read:
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
      return can_resume_read(thread.kind_of(arguments[0]));
    default:
      return false;
  }
}

uint64_t take_hexadecimal(View& text) {
  text.take_until('x');
  return text.take_number(16);
}

// The instruction leaves its return address in rcx. That rules out a thread which the kernel has
// already set back to repeat the call, or sent to a handler, and the 32-bit way into the kernel.
bool is_leaving_call(const user_regs_struct& registers) {
  return static_cast<long>(registers.orig_rax) >= 0 && registers.rip == registers.rcx;
}

void set_registers(const Thread& thread, const user_regs_struct& registers) {
  call(SYS_ptrace, PTRACE_SETREGS, thread.id, 0, &registers);
}

// For select and its kin, the kernel has written the time left here and will read it again.
uintptr_t timeout_address(const user_regs_struct& registers) {
  if (registers.orig_rax == SYS_ppoll) return registers.rdx;
  return registers.orig_rax == SYS_select || registers.orig_rax == SYS_pselect6 ? registers.r8 : 0;
}

void shorten_timeout(const user_regs_struct& registers, uint64_t by_ns) {
  const long per_second = registers.orig_rax == SYS_select ? 1'000'000 : 1'000'000'000;
  const auto by = static_cast<long>(by_ns / (1'000'000'000 / per_second));
  timespec left{};
  if (copy_from_program(&left, timeout_address(registers), sizeof left) != sizeof left) return;
  left.tv_sec -= by / per_second;
  left.tv_nsec -= by % per_second;
  if (left.tv_nsec < 0) left = {left.tv_sec - 1, left.tv_nsec + per_second};
  if (left.tv_sec < 0) left = {};
  copy_to_program(timeout_address(registers), &left, sizeof left);
}

// The register stays changed, which libc's function does not mind: it returns next.
void aim_at_deadline(user_regs_struct& registers, uint64_t deadline_ns) {
  const Millis left = (excess(deadline_ns, clock_ns(CLOCK_MONOTONIC)) + 999'999) / 1'000'000;
  registers.r10 = min<uint64_t>(left, static_cast<uint32_t>(registers.r10));
}

bool is_socket_wait(const Thread& thread, const SystemCall& wait) {
  const long number = wait.number;
  return number == SYS_accept || number == SYS_accept4 || number == SYS_recvfrom ||
         number == SYS_recvmsg ||
         ((number == SYS_read || number == SYS_readv) &&
          thread.kind_of(wait.arguments[0]) == FileKind::kSocket);
}

}  // namespace

Look look_at(const Thread& thread) {
  char buffer[256] = {};
  View text = read_file(thread.path("syscall").c_str(), buffer);
  if (text.empty()) return Look::kUnreadable;
  if (text.starts_with("running") || text.starts_with("-1")) return Look::kResumable;
  SystemCall blocked{static_cast<long>(text.take_number()), {}, 0};
  for (uint64_t& argument : blocked.arguments) argument = take_hexadecimal(text);
  blocked.stack = take_hexadecimal(text);
  return can_resume(thread, blocked) ? Look::kResumable : Look::kNotResumable;
}

void StoppedCall::mend(const Thread& thread) {
  remedy_ = Remedy::kNone;
  user_regs_struct& now = registers_;
  if (call(SYS_ptrace, PTRACE_GETREGS, thread.id, 0, &now) != 0 || !is_leaving_call(now)) return;
  const SystemCall stopped{static_cast<long>(now.orig_rax),
                           {now.rdi, now.rsi, now.rdx, now.r10, now.r8, now.r9},
                           now.rsp};
  const auto result = static_cast<long>(now.rax);
  if (result > 0) {
    user_regs_struct changed = now;
    if (!arrange_rest_of_transfer(thread, stopped, changed)) return;
    set_registers(thread, changed);
    remedy_ = Remedy::kFinishTransfer;
    return;
  }
  // Only close has had its effect when it returns EINTR.
  if ((result != -EINTR && result != kRestartUnlessHandled) || stopped.number == SYS_close) return;
  prepare_restart(stopped);
  set_registers(thread, now);
  // Without a timeout the kernel would have restarted it. So one was set out of our sight.
  if (result == -EINTR && is_socket_wait(thread, stopped)) notes.sockets_have_limits.set(true);
}

// A timeout that we cannot shorten starts again. The look saw no such call, so it has only just
// begun, and it is as if the thread had stopped right before it.
void StoppedCall::prepare_restart(const SystemCall& interrupted) {
  registers_.rax = kRestartUnlessHandled;
  if (timeout_address(registers_) != 0) {
    remedy_ = Remedy::kShortenTimeout;
    time_ns_ = clock_ns(CLOCK_MONOTONIC);
  } else if (is_timed_epoll(interrupted)) {
    time_ns_ = noted_deadline_ns(interrupted);
    if (time_ns_ == 0) return;
    remedy_ = Remedy::kMeetDeadline;
    aim_at_deadline(registers_, time_ns_);
  }
}

void StoppedCall::catch_up(const Thread& thread) {
  if (remedy_ == Remedy::kShortenTimeout) {
    shorten_timeout(registers_, clock_ns(CLOCK_MONOTONIC) - time_ns_);
  } else if (remedy_ == Remedy::kMeetDeadline) {
    aim_at_deadline(registers_, time_ns_);
    set_registers(thread, registers_);
  }
}

void StoppedCall::leave_transfer_short(const Thread& thread) {
  set_registers(thread, registers_);
  remedy_ = Remedy::kNone;
}

}  // namespace oakum::os::pause
#endif
