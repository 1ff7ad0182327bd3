#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "base/text.h"
#include "os/syscall.h"

namespace oakum::os {

// A descriptor in the service threads' private table. The program's threads cannot use one.
// Zeroed memory is a closed file, since numbers 0 to 2 are never handed out there.
class File {
 public:
  constexpr File() = default;
  // Takes a descriptor or -errno.
  explicit File(long result) : number_(static_cast<int>(result)) {}

  static File open(const char* path, int flags, int mode = 0) {
    return File(call(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode));
  }

  bool is_open() const { return number_ > 0; }
  int number() const { return is_open() ? number_ : -1; }
  int open_error() const { return is_open() ? 0 : -number_; }

  void close() {
    if (is_open()) call(SYS_close, number_);
    number_ = 0;
  }

  long read_at(void* buffer, size_t bytes, uint64_t offset) const {
    return call(SYS_pread64, number(), buffer, bytes, offset);
  }

  bool read_all_at(void* buffer, size_t bytes, uint64_t offset) const {
    return read_at(buffer, bytes, offset) == static_cast<long>(bytes);
  }

  bool write_at(const void* buffer, size_t bytes, uint64_t offset) const {
    return call(SYS_pwrite64, number(), buffer, bytes, offset) == static_cast<long>(bytes);
  }

  // As much of the file's start as fits; empty on failure.
  template <size_t Capacity>
  View read(char (&buffer)[Capacity]) const {
    return {buffer, static_cast<size_t>(max(read_at(buffer, Capacity, 0), 0L))};
  }

  // Visits each line. The end of a line longer than the buffer is dropped. False after an error.
  template <typename Visit>
  bool for_each_line(Visit visit) const {
    char buffer[8192] = {};
    size_t held = 0;
    long count = 0;
    for (uint64_t offset = 0; (count = read_at(buffer + held, sizeof buffer - held, offset)) > 0;
         offset += count) {
      View rest(buffer, held + count);
      for (;;) {
        const size_t before = rest.size();
        const View line = rest.take_until('\n');
        if (line.size() == before) {
          held = min(before, sizeof buffer / 2);
          __builtin_memmove(buffer, line.data(), held);
          break;
        }
        visit(line);
      }
    }
    return count == 0;
  }

  // Visits the name of each entry in a folder.
  template <typename Visit>
  void for_each_entry(Visit visit) const {
    alignas(dirent64) char buffer[4096] = {};
    for (long bytes = 0; (bytes = call(SYS_getdents64, number(), buffer, sizeof buffer)) > 0;) {
      for (long offset = 0; offset < bytes;) {
        const auto* entry = reinterpret_cast<const dirent64*>(buffer + offset);
        offset += entry->d_reclen;
        visit(static_cast<const char*>(entry->d_name));
      }
    }
  }

 private:
  int number_ = 0;
};

// Closed at the end of its scope.
struct ScopedFile : File {
  explicit ScopedFile(File file) : File(file) {}
  ScopedFile(const char* path, int flags) : File(open(path, flags)) {}
  ScopedFile(const ScopedFile&) = delete;
  ~ScopedFile() { close(); }
};

// Also for the program's threads, where the descriptor may be 0.
template <size_t Capacity>
View read_file(const char* path, char (&buffer)[Capacity]) {
  const long file = call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (failed(file)) return {buffer, 0};
  const long bytes = call(SYS_read, file, buffer, Capacity);
  call(SYS_close, file);
  return {buffer, static_cast<size_t>(max(bytes, 0L))};
}

}  // namespace oakum::os
