#include "exact/profile_file.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/crc32.h"
#include "exact/clock.h"
#include "exact/own_files.h"

namespace oakum::exact {
namespace {

constexpr size_t kLongestPattern = 900;

// Returns whether the pid went in.
bool expand(View pattern, Path& path) {
  bool has_pid = false;
  while (!pattern.empty()) {
    const bool is_pid = pattern.starts_with("%p");
    if (is_pid) {
      path << static_cast<uint64_t>(os::process_id());
    } else {
      path << pattern.first(1);
    }
    has_pid = has_pid || is_pid;
    pattern = pattern.after(is_pid ? 2 : 1);
  }
  return has_pid;
}

long write_all(const os::File& file, View content) {
  constexpr size_t kPieceBytes = 256 * kKiB;
  while (!content.empty()) {
    const long written =
        os::call(SYS_write, file.number(), content.data(), min(content.size(), kPieceBytes));
    if (written < 0) return written;
    content = content.after(written);
    clock::now();  // this thread is the one that keeps the recent time fresh
  }
  return 0;
}

}  // namespace

void ProfileFile::configure() {
  const char* setting = secure_getenv("OAKUM_USAGE_FILE");
  const View given = View(setting != nullptr ? setting : "").trimmed();
  char directory[kLongestPattern] = ".";
  if (given[0] != '/') {
    os::call(SYS_getcwd, directory, sizeof directory);
    pattern_ << directory << "/";
  }
  if (given.empty()) pattern_ << program_invocation_short_name << ".oakum-usage";
  pattern_ << given;
  too_long_ = pattern_.view().size() > kLongestPattern;
}

// A lock on one byte of the directory stands for the name, since the file itself is replaced all
// the time. Only read locks can be had there, so each claimant then looks for another's.
bool ProfileFile::claim(View name) const {
  struct flock mine = {};
  mine.l_type = F_RDLCK;
  mine.l_start = crc32(reinterpret_cast<const uint8_t*>(name.data()), name.size());
  mine.l_len = 1;
  struct flock other = mine;
  other.l_type = F_WRLCK;
  if (os::call(SYS_fcntl, directory_.number(), F_OFD_SETLK, &mine) != 0 ||
      os::call(SYS_fcntl, directory_.number(), F_OFD_GETLK, &other) != 0 ||
      other.l_type == F_UNLCK) {
    return true;
  }
  mine.l_type = F_UNLCK;
  os::call(SYS_fcntl, directory_.number(), F_OFD_SETLK, &mine);
  return false;
}

int ProfileFile::open(bool forked) {
  path_ = {};
  const bool has_pid = expand(pattern_.view(), path_);
  if (too_long_) return ENAMETOOLONG;
  const View name = file_name(path_.view());
  if (name.empty()) return EISDIR;
  Path directory;
  directory << path_.view().first(path_.view().size() - name.size());
  directory_ = os::File::open(directory.c_str(), O_RDONLY | O_DIRECTORY);
  if (!directory_.is_open()) return directory_.open_error();

  // Renaming would replace a device or a link, not write through it.
  struct stat status = {};
  if (os::call(SYS_newfstatat, directory_.number(), name.data(), &status, AT_SYMLINK_NOFOLLOW) ==
          0 &&
      !S_ISREG(status.st_mode)) {
    return S_ISDIR(status.st_mode) ? EISDIR : EEXIST;
  }
  if (!has_pid && (forked || !claim(name))) path_ << "." << static_cast<uint64_t>(os::process_id());
  return static_cast<int>(-os::call(SYS_faccessat, directory_.number(), ".", W_OK));
}

int ProfileFile::replace(View content) {
  if (content.empty()) return ENOMEM;
  Text<64> draft;
  draft << ".oakum-usage." << static_cast<uint64_t>(os::process_id()) << ".tmp";
  const int directory = directory_.number();
  os::call(SYS_unlinkat, directory, draft.c_str(), 0);
  os::File file(os::call(SYS_openat, directory, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0644));
  if (!file.is_open()) return file.open_error();
  long result = write_all(file, content);
  file.close();
  if (result == 0) {
    result =
        os::call(SYS_renameat, directory, draft.c_str(), directory, file_name(path_.view()).data());
  }
  if (result != 0) os::call(SYS_unlinkat, directory, draft.c_str(), 0);
  return static_cast<int>(-result);
}

}  // namespace oakum::exact
