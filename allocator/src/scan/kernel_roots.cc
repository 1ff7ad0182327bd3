#include "scan/kernel_roots.h"

namespace oakum::scan {

void KernelRoots::find_sets(const os::Thread& thread) {
  sets_.clear();
  const os::ScopedFile folder(thread.path("fd").c_str(), O_RDONLY | O_DIRECTORY);
  was_listed_ = folder.is_open();
  folder.for_each_entry([&](const char* name) {
    char target[32] = {};
    const long bytes = os::call(SYS_readlinkat, folder.number(), name, target, sizeof target);
    if (View(target, max(bytes, 0L)) == "anon_inode:[eventpoll]") {
      sets_.push_back(View(name).take_number());
    }
  });
}

bool KernelRoots::read(const os::Thread& thread, Array<uintptr_t>& words) const {
  bool is_complete = was_listed_ && !sets_.is_incomplete();
  for (const uint32_t set : sets_) {
    const os::ScopedFile file((thread.path("fdinfo/") << set).c_str(), O_RDONLY);
    if (file.open_error() == ENOENT) continue;  // it was closed
    is_complete &= file.for_each_line([&](View line) {
      if (!line.starts_with("tfd:")) return;
      // "tfd: 5 events: 19 data: 7f3a5c0010 pos:0 ..."
      for (int field = 0; field < 3; ++field) line.take_until(':');
      words.push_back(line.take_number(16));
    });
  }
  return is_complete;
}

}  // namespace oakum::scan
