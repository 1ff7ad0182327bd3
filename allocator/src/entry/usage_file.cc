#include "entry/usage_file.h"

#include "os/report.h"
#include "service/service.h"
#include "service/settings.h"
#include "usage/usage.h"

namespace oakum::entry {
namespace {

Published<int> profiled_process_id;

// "%p" stands for the PID. Without one, a forked child adds its own.
Path usage_file_path() {
  const auto process = static_cast<uint64_t>(os::process_id());
  bool is_own = os::process_id() == profiled_process_id.get();
  Path path;
  for (View rest = settings.usage_file.view(); !rest.empty(); rest = rest.after(1)) {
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
  if (!service::may_be_used()) return;
  static int error;
  {
    const os::Guard guard(service::lock);
    // A forked child that never grew has no keeper, and nothing to save.
    service::run_on_keeper([](void*) { error = usage::save(usage_file_path()); });
  }
  if (error == 0) return;
  Path message;
  message << "no usage profile in " << usage_file_path().view() << ": "
          << usage_file_failure(error);
  os::warn(message.view());
}

}  // namespace

void begin_usage_file() {
  if (settings.usage_file.empty()) return;
  profiled_process_id.set(os::process_id());
  const os::Guard guard(service::lock);
  service::start();
}

}  // namespace oakum::entry
