// Calls that split the process, or that change what its threads may do.
#include <errno.h>
#include <linux/sched.h>
#include <stdarg.h>
#include <sys/types.h>

#include "entry/exports.h"
#include "entry/fork_gate.h"
#include "os/memory.h"
#include "os/program_notes.h"
#include "service/confinement.h"
#include "service/fork.h"
#include "service/keeper.h"
#include "service/service.h"

namespace oakum::entry {
namespace {

using Handler = void (*)();

constinit Next<int(Handler, Handler, Handler, void*)> next_register_atfork("__register_atfork");
constinit Next<int(Handler, Handler, Handler)> next_pthread_atfork("pthread_atfork");
constinit Next<void()> lock_streams("_IO_list_lock");
constinit Next<void()> unlock_streams("_IO_list_unlock");
constinit Next<void()> reset_streams_lock("_IO_list_resetlock");
constinit Next<pid_t()> next_bare_fork("_Fork");
constinit Next<int(int (*)(void*), void*, int, void*, ...)> next_clone("clone");
constinit Next<int(int, ...)> next_prctl("prctl");

std::atomic<bool> fork_handlers_registered;  // only ever exchanged, to elect one caller

// glibc's fork takes the lock on its list of streams after the handlers, while a thread that holds
// it may be waiting, through a stream, for malloc. So we take it first; it is recursive.
void before_glibc_fork() {
  lock_streams.get()();
  before_fork();
}

void after_glibc_fork_in_parent() {
  after_fork_in_parent();
  unlock_streams.get()();
}

void after_glibc_fork_in_child() {
  after_fork_in_child();
  reset_streams_lock.get()();
}

// musl has the same hazard, and exports no such lock.
void before_musl_fork() {
  if (fork_gate::is_used.get()) fork_gate::close();
  before_fork();
}

void after_musl_fork_in_parent() {
  after_fork_in_parent();
  fork_gate::open();
}

void reset_child() {
  fork_gate::forget_other_threads();
  after_fork_in_child();
  fork_gate::open();
}

// For the ways to fork that skip the handlers.
template <typename Fork>
auto with_fork_handlers(Fork fork) {
  before_fork();
  const auto result = fork();
  if (result == 0) {
    reset_child();
  } else {
    after_fork_in_parent();
  }
  return result;
}

bool copies_memory(long number, long first_argument) {
#ifdef SYS_fork
  if (number == SYS_fork) return true;
#endif
  if (number == SYS_clone) return (first_argument & CLONE_VM) == 0;
  return number == SYS_clone3 && os::is_readable(first_argument) &&
         (*pointer_to<uint64_t>(first_argument) & CLONE_VM) == 0;
}

// Afterwards the process may be unable to open its own pagemap, or to create a spill file.
template <typename Change>
int change_user(uid_t user, Change change) {
  if (user == 0 || user == static_cast<uid_t>(-1) || os::call(SYS_geteuid) != 0 ||
      !service::may_be_used()) {
    return change();
  }
  {
    const os::Guard guard(service::lock);
    service::start();
    service::run_on_keeper(
        [](void*) { call_features(&Feature::before_losing_privilege, keeper::context()); });
  }
  const int result = change();
  const os::Guard guard(service::lock);
  service::run_on_keeper([](void*) { keeper::follow_credentials(); });
  return result;
}

// After CLONE_NEWNS or CLONE_FS our threads would be left behind in the old root.
bool unshare_needs_one_thread(long flags) {
  return (flags &
          (CLONE_NEWUSER | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM | CLONE_NEWNS | CLONE_FS)) != 0;
}

bool setns_needs_one_thread(int type) {
  return type == 0 || (type & (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWTIME)) != 0;
}

// The kernel refuses some changes of namespace to a process that has other threads.
template <typename Change>
auto while_single_threaded(bool needed, Change change) -> decltype(change()) {
  if (!needed || !service::may_be_used()) return change();
  const os::Guard guard(service::lock);
  if (stop_service()) return change();
  errno = ENOMEM;
  return -1;
}

}  // namespace

// First of all handlers, so that ours runs last before the fork and first after it. The others may
// then allocate, and wait for threads that do.
void register_fork_handlers() {
  if (fork_handlers_registered.exchange(true, kRelaxed)) return;

  auto* glibc_register = next_register_atfork.get();
  if (glibc_register != nullptr && lock_streams.get() != nullptr &&
      unlock_streams.get() != nullptr && reset_streams_lock.get() != nullptr) {
    glibc_register(before_glibc_fork, after_glibc_fork_in_parent, after_glibc_fork_in_child,
                   nullptr);
  } else {
    // Until the release that added _Fork, musl's fork took no locks.
    fork_gate::is_used.set(next_bare_fork.get() != nullptr);
    next_pthread_atfork.get()(before_musl_fork, after_musl_fork_in_parent, reset_child);
  }
}

OAKUM_INTERPOSE(int, __register_atfork, Handler prepare, Handler parent, Handler child,
                void* module) {
  register_fork_handlers();
  auto* glibc_register = next_register_atfork.get();
  return glibc_register != nullptr ? glibc_register(prepare, parent, child, module)
                                   : next_pthread_atfork.get()(prepare, parent, child);
}

OAKUM_INTERPOSE(int, pthread_atfork, Handler prepare, Handler parent, Handler child) {
  return interposed___register_atfork(prepare, parent, child, nullptr);
}

OAKUM_INTERPOSE(pid_t, _Fork) { return with_fork_handlers(next_bare_fork.get()); }

OAKUM_INTERPOSE(int, clone, int (*body)(void*), void* stack, int flags, void* argument, ...) {
  os::note_clone(flags);
  va_list rest;
  va_start(rest, argument);
  void* parent_id = va_arg(rest, void*);
  void* tls = va_arg(rest, void*);
  void* child_id = va_arg(rest, void*);
  va_end(rest);
  // The handlers cannot run on another thread pointer.
  if ((flags & (CLONE_VM | CLONE_SETTLS)) != 0 || body == nullptr) {
    return next_clone.get()(body, stack, flags, argument, parent_id, tls, child_id);
  }
  struct Start {
    int (*body)(void*);
    void* argument;
  } start{body, argument};
  const auto begin_child = [](void* copied) {
    reset_child();
    return static_cast<Start*>(copied)->body(static_cast<Start*>(copied)->argument);
  };
  return with_fork_handlers([&] {
    return next_clone.get()(begin_child, stack, flags, &start, parent_id, tls, child_id);
  });
}

OAKUM_INTERPOSE(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
  os::note_call(number, a, b, c);
  if (emulate_memory_call(number, a, b, c, d)) return 0;
  prepare_for_pinning(number, b, c);
  const auto forward = [=] { return forward_system_call(number, a, b, c, d, e, f); };
  if (copies_memory(number, a)) return with_fork_handlers(forward);
  if (number == SYS_clone3 && os::is_readable(a)) os::note_clone(*pointer_to<long>(a));
  if (const auto request = os::sandbox::request_in(number, a, b, c); request.is_valid()) {
    return with_new_filter(request, forward);
  }
  const bool needs_one_thread =
      (number == SYS_unshare && unshare_needs_one_thread(a)) ||
      (number == SYS_setns && setns_needs_one_thread(static_cast<int>(b)));
  const long result = while_single_threaded(needs_one_thread, forward);
  if (result != -1) after_memory_call(number, a, b, c, d);
  return result;
}

OAKUM_INTERPOSE(int, prctl, int option, long a, long b, long c, long d) {
  os::note_call(SYS_prctl, option, a, b);
  const auto forward = [=] { return next_prctl.get()(option, a, b, c, d); };
  const auto request = os::sandbox::request_in(SYS_prctl, option, a, b);
  return request.is_valid() ? with_new_filter(request, forward) : forward();
}

OAKUM_FORWARD(int, setuid, uid_t user) {
  return change_user(user, [=] { return next_setuid.get()(user); });
}

OAKUM_FORWARD(int, setreuid, uid_t real, uid_t effective) {
  return change_user(real, [=] { return next_setreuid.get()(real, effective); });
}

OAKUM_FORWARD(int, setresuid, uid_t real, uid_t effective, uid_t saved) {
  return change_user(saved, [=] { return next_setresuid.get()(real, effective, saved); });
}

OAKUM_FORWARD(int, unshare, int flags) {
  return while_single_threaded(unshare_needs_one_thread(flags),
                               [=] { return next_unshare.get()(flags); });
}

OAKUM_FORWARD(int, setns, int descriptor, int type) {
  return while_single_threaded(setns_needs_one_thread(type),
                               [=] { return next_setns.get()(descriptor, type); });
}

}  // namespace oakum::entry
