// Writes to the memory of another process, which may be merging its pages.
#include "os/remote_writes.h"
#include "runtimes/python.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include "entry/exports.h"

namespace oakum::entry {
namespace {

constinit Next<int(void*)> next_fileno("fileno");

bool is_named_mem(View path) { return path == "mem" || path.ends_with("/mem"); }

}  // namespace

// The lock lasts for as long as the program keeps the file open.
int after_opening(int file, const char* path, int flags) {
  if (file < 0 || (flags & O_ACCMODE) == O_RDONLY || !is_named_mem(path)) return file;
  struct statfs system {};
  if (os::call(SYS_fstatfs, file, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
    os::lock_for_remote_write(file);
  }
  return file;
}

OAKUM_FORWARD(long, process_vm_writev, int process, const void* local, long local_count,
              const void* remote, long remote_count, long flags) {
  const auto turn = os::MemoryTurn::to_write(process);
  return next_process_vm_writev.get()(process, local, local_count, remote, remote_count, flags);
}

OAKUM_FORWARD(void*, fopen, const char* path, const char* mode) {
  if (runtimes::hides_threads_from_python(path, address_of(__builtin_return_address(0))))
    return nullptr;
  void* stream = next_fopen.get()(path, mode);
  if (stream == nullptr || !is_named_mem(path)) return stream;
  const int file = next_fileno.get()(stream);
  after_opening(file, path, static_cast<int>(os::call(SYS_fcntl, file, F_GETFL)));
  return stream;
}
OAKUM_ALIAS(fopen64, fopen);

}  // namespace oakum::entry
