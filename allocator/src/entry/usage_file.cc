#include "entry/usage_file.h"

#include "os/report.h"
#include "runtime/keeper.h"
#include "runtime/service.h"
#include "runtime/settings.h"

namespace oakum::entry {
namespace {

Published<int> profiled_process_id;

// "%p" stands for the PID. Without one, a forked child adds its own.
Path usage_file_path() {
  const auto process = static_cast<uint64_t>(os::process_id());
  bool is_own = os::process_id() == profiled_process_id.get();
  Path path;
  for (View rest = runtime::settings.usage_file.view(); !rest.empty(); rest = rest.after(1)) {
    if (rest.starts_with("%p")) {
      path << process;
      rest = rest.after(1);
      is_own = true;
    } else {
      path << rest.first(1);
    }
  }
  if (!is_own) path << "." << process;
  return path;
}

View usage_file_failure(int error) {
  switch (error) {
    case ENOTSUP:
      return "usage is not watched with OAKUM_USAGE=false, under the quarantine or a limit on "
             "address space, beside a large heap at low addresses, or where the kernel does not "
             "tell accesses";
    case ENOENT:
    case ENOTDIR:
      return "its directory does not exist";
    case EACCES:
    case EPERM:
    case EROFS:
      return "its directory cannot be written to";
    case EEXIST:
      return "something that is no plain file is in its place";
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "there is no room for it";
    default:
      return "it could not be written";
  }
}

__attribute__((destructor)) void save_usage_file() {
  if (profiled_process_id.get() == 0) return;
  if (os::locks_entered != 0 || !runtime::service::is_own_process()) return;
  struct Request {
    Path path;
    int error;
  } request{usage_file_path(), 0};
  {
    const os::Guard guard(runtime::service::lock);
    if (!runtime::service::running()) return;  // a forked child that never grew
    runtime::service::post(
        [](void* context) {
          auto* wanted = static_cast<Request*>(context);
          wanted->error = runtime::keeper::save_usage(wanted->path);
        },
        &request);
    runtime::service::wait_for_task();
  }
  if (request.error == 0) return;
  Path message;
  message << "no usage profile in " << request.path.view() << ": "
          << usage_file_failure(request.error);
  os::warn(message.view());
}

}  // namespace

void begin_usage_file() {
  if (runtime::settings.usage_file.empty()) return;
  profiled_process_id.set(os::process_id());
  const os::Guard guard(runtime::service::lock);
  runtime::service::start();
}

}  // namespace oakum::entry
