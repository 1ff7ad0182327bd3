// Calls that a pause, or one of our helper processes, would change. None happens during them.
#include <fcntl.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "entry/exports.h"
#include "os/remote_writes.h"
#include "pause/bar.h"
#include "pause/helper_process.h"
#include "scan/scanner.h"
#include "service/service.h"

namespace oakum::entry {
namespace {

using Words = char* const*;

constinit Next<long(long, ...)> next_plain_call("syscall");

// A stop would end the call with fewer results than it was to wait for.
template <typename Call>
auto without_pause(bool needed, Call call) {
  if (!needed) return call();
  const os::pause::Bar bar;
  return call();
}

// A wait would collect a helper. An exec would leave it a zombie, and would not raise the
// privileges of a traced thread. A child of vfork has none, and could not lift its parent's bar.
template <typename Call>
auto without_helpers(bool needed, Call call) {
  return without_pause(needed && service::is_own_process(), [=] {
    if (needed && os::helper_process::marker_exists.get() && service::may_be_used()) {
      const os::Guard guard(service::lock);
      service::run_on_keeper([](void*) { scan::feature.suspend(); });
    }
    return call();
  });
}

bool finds_helpers(bool waits_for_any, long options) {
  return waits_for_any && (options & (__WALL | __WCLONE)) != 0;
}

// Gathers the arguments of execl and its kin, up to the null one.
template <typename Execute>
int with_words(const char* first, va_list* rest, Execute execute) {
  va_list counted;
  va_copy(counted, *rest);
  size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(counted, char*)) ++count;
  va_end(counted);
  auto** words = static_cast<const char**>(__builtin_alloca(count * sizeof first));
  words[0] = first;
  for (size_t index = 1; index < count; ++index) words[index] = va_arg(*rest, char*);
  return without_helpers(true, [=] { return execute(const_cast<Words>(words)); });
}

}  // namespace

long forward_system_call(long number, long a, long b, long c, long d, long e, long f) {
  const auto call = [=] { return next_plain_call.get()(number, a, b, c, d, e, f); };
  switch (number) {
    case SYS_process_vm_writev: {
      const auto turn = os::MemoryTurn::to_write(static_cast<int>(a));
      return call();
    }
    case SYS_execve:
    case SYS_execveat:
      return without_helpers(true, call);
    case SYS_wait4:
      return without_helpers(finds_helpers(static_cast<int>(a) <= 0, c), call);
    case SYS_waitid:
      return without_helpers(finds_helpers(true, d), call);
    case SYS_io_getevents:
    case SYS_io_pgetevents:
      return without_pause(b > 1, call);
    case SYS_io_uring_enter:
      return without_pause(static_cast<unsigned>(c) != 0, call);
    default:
      return without_pause(number == SYS_recvmmsg || number == SYS_sendmmsg || number == SYS_splice,
                           call);
  }
}

OAKUM_FORWARD(int, recvmmsg, int socket, mmsghdr* messages, unsigned count, int flags, void* time) {
  const int received = without_pause((flags & MSG_DONTWAIT) == 0, [=] {
    return next_recvmmsg.get()(socket, messages, count, flags, time);
  });
  for (int index = 0; index < received; ++index) note_received_files(messages[index].msg_hdr);
  return received;
}

OAKUM_FORWARD(int, sendmmsg, int socket, void* messages, unsigned count, int flags) {
  return without_pause((flags & MSG_DONTWAIT) == 0,
                       [=] { return next_sendmmsg.get()(socket, messages, count, flags); });
}

OAKUM_FORWARD(long, recvmsg, int socket, msghdr* message, int flags) {
  const long bytes = without_pause((flags & MSG_WAITALL) != 0,
                                   [=] { return next_recvmsg.get()(socket, message, flags); });
  if (bytes >= 0) note_received_files(*message);
  return bytes;
}

OAKUM_FORWARD(long, splice, int from, void* from_offset, int to, void* to_offset, size_t bytes,
              unsigned flags) {
  return without_pause((flags & SPLICE_F_NONBLOCK) == 0, [=] {
    return next_splice.get()(from, from_offset, to, to_offset, bytes, flags);
  });
}

OAKUM_FORWARD(int, waitpid, int child, int* status, int options) {
  return without_helpers(finds_helpers(child <= 0, options),
                         [=] { return next_waitpid.get()(child, status, options); });
}

OAKUM_FORWARD(int, wait3, int* status, int options, void* usage) {
  return without_helpers(finds_helpers(true, options),
                         [=] { return next_wait3.get()(status, options, usage); });
}

OAKUM_FORWARD(int, wait4, int child, int* status, int options, void* usage) {
  return without_helpers(finds_helpers(child <= 0, options),
                         [=] { return next_wait4.get()(child, status, options, usage); });
}

OAKUM_FORWARD(int, waitid, int kind, unsigned id, void* news, int options) {
  return without_helpers(finds_helpers(kind != P_PID, options),
                         [=] { return next_waitid.get()(kind, id, news, options); });
}

OAKUM_FORWARD(int, execv, const char* path, Words words) {
  return without_helpers(true, [=] { return next_execv.get()(path, words); });
}

OAKUM_FORWARD(int, execvp, const char* name, Words words) {
  return without_helpers(true, [=] { return next_execvp.get()(name, words); });
}

OAKUM_FORWARD(int, execve, const char* path, Words words, Words variables) {
  return without_helpers(true, [=] { return next_execve.get()(path, words, variables); });
}

OAKUM_FORWARD(int, execvpe, const char* name, Words words, Words variables) {
  return without_helpers(true, [=] { return next_execvpe.get()(name, words, variables); });
}

OAKUM_FORWARD(int, fexecve, int file, Words words, Words variables) {
  return without_helpers(true, [=] { return next_fexecve.get()(file, words, variables); });
}

OAKUM_INTERPOSE(int, execveat, int folder, const char* path, Words words, Words variables,
                int flags) {
  return without_helpers(true, [=] {
    return static_cast<int>(
        next_plain_call.get()(SYS_execveat, folder, path, words, variables, flags));
  });
}

OAKUM_INTERPOSE(int, execl, const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result =
      with_words(first, &rest, [=](Words words) { return next_execv.get()(path, words); });
  va_end(rest);
  return result;
}

OAKUM_INTERPOSE(int, execlp, const char* name, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result =
      with_words(first, &rest, [=](Words words) { return next_execvp.get()(name, words); });
  va_end(rest);
  return result;
}

OAKUM_INTERPOSE(int, execle, const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = with_words(first, &rest, [&](Words words) {
    return next_execve.get()(path, words, va_arg(rest, Words));
  });
  va_end(rest);
  return result;
}

}  // namespace oakum::entry
