#include "pause/permission.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "os/filter_origin.h"
#include "os/program_notes.h"

namespace oakum::os::pause {
namespace {

enum class Probe : uint8_t { kNotRun, kPassed, kFailed };

// A forked child inherits these along with the filters.
Probe probe_result;
uint64_t probed_filter_count;

// Makes each call that a pause adds to those of its caller, with arguments that do nothing.
bool every_call_is_allowed() {
  constexpr long kGetRegisters = 12;
  constexpr long kSetRegisters = 13;
  constexpr long kCalls[][2] = {
      {SYS_ptrace, PTRACE_SEIZE},
      {SYS_ptrace, PTRACE_INTERRUPT},
      {SYS_ptrace, kGetRegisters},
      {SYS_ptrace, kSetRegisters},
      {SYS_ptrace, PTRACE_GETREGSET},
      {SYS_ptrace, PTRACE_PEEKSIGINFO},
      {SYS_ptrace, PTRACE_CONT},
      {SYS_ptrace, PTRACE_DETACH},
      {SYS_prctl, PR_GET_DUMPABLE},
      {SYS_prctl, PR_SET_PDEATHSIG},
      {SYS_prctl, PR_SET_PTRACER},
      {SYS_pipe2, 0},
      {SYS_read, -1},
      {SYS_write, -1},
      {SYS_setpgid, 0},
      {SYS_rt_sigaction, 0},
      {SYS_rt_sigtimedwait, 0},
      {SYS_waitid, 0},
      {SYS_tgkill, 0},
      {SYS_getdents64, -1},
      {SYS_readlinkat, -1},
      {SYS_newfstatat, -1},
      {SYS_getxattr, 0},
      {SYS_restart_syscall, 0},
#ifdef SYS_poll
      {SYS_poll, 0},
#endif
  };
  for (const auto& each : kCalls) {
    const long result = call(each[0], each[1]);
    if (result == -EPERM || result == -EACCES || result == -ENOSYS) return false;
  }
  return true;
}

// A filter may answer with death. Before Linux 5.16 that takes all who share the victim's memory,
// so the probe is a real copy of the process. It sends no signal, and only __WCLONE finds it.
Probe run_probe() {
  const long child = call(SYS_clone, CLONE_FILES | CLONE_UNTRACED, 0, 0, 0, 0);
  if (child == 0) {
    call(SYS_prctl, PR_SET_DUMPABLE, 0);  // leaves no core file
    call(SYS_exit, every_call_is_allowed() ? 0 : 1);
  }
  if (child == -EAGAIN || child == -ENOMEM) return Probe::kNotRun;
  int status = -1;
  if (!failed(child)) call(SYS_wait4, child, &status, __WCLONE, 0);
  return status == 0 ? Probe::kPassed : Probe::kFailed;
}

const char* obstacle_in_filters(uint64_t count) {
  if (notes.installed_filter.get() ||
      (probe_result != Probe::kNotRun && count != probed_filter_count)) {
    return "the program has installed a seccomp filter";
  }
  if (probe_result == Probe::kNotRun) {
    const auto parent = static_cast<int>(call(SYS_getppid));
    if (count != 0 && Lineage{parent}.origin_of_filters(count) == FilterOrigin::kUnknown) {
      return "a seccomp filter might kill at a new process";
    }
    probed_filter_count = count;
    probe_result = count == 0 ? Probe::kPassed : run_probe();
  }
  if (probe_result == Probe::kNotRun) return "no process could be started";
  return probe_result == Probe::kFailed ? "a seccomp filter forbids ptrace" : nullptr;
}

}  // namespace

const char* obstacle_to_tracing(const ThreadStatus& caller) {
  if (!caller.is_complete() || caller.id() != static_cast<uint64_t>(call(SYS_gettid))) {
    return "/proc does not show this process";
  }
  if (caller.is_traced()) return "a debugger has the process";
  if (notes.shares_memory.get()) return "another process may share the program's memory";
  if (const char* obstacle = obstacle_in_filters(caller.filter_count())) return obstacle;
  return call(SYS_prctl, PR_GET_DUMPABLE) == 1 ? nullptr : "the process is not dumpable";
}

bool may_start_process() {
  const ThreadStatus caller(process_id(), static_cast<int>(call(SYS_gettid)));
  if (!caller.is_complete() || caller.has_ended() || notes.shares_memory.get()) return false;
  obstacle_in_filters(caller.filter_count());
  return !notes.installed_filter.get() && probe_result != Probe::kNotRun &&
         caller.filter_count() == probed_filter_count;
}

void invite_tracer(int tracer) {
  // There is room for one invitation, and no way to read it. Without Yama the call just fails.
  if (!notes.named_own_tracer.get()) call(SYS_prctl, PR_SET_PTRACER, tracer);
}

}  // namespace oakum::os::pause
