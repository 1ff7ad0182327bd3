#include "spill/spill_file.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "os/clock.h"
#include "os/memory.h"

namespace oakum::os {
namespace {

using abi::SpillState;

constexpr int kFileMode = 0600;

SpillStatus status_of(int error) {
  switch (error) {
    case 0:
      return {SpillState::kReady, 0};
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
      return {SpillState::kDirectoryMissing, error};
    case EROFS:
    case EACCES:
    case EPERM:
      return {SpillState::kDirectoryReadOnly, error};
    case ENOSPC:
    case EDQUOT:
      return {SpillState::kDiskFull, error};
    case EFBIG:
      return {SpillState::kFileSizeLimit, error};
    case EOPNOTSUPP:
      return {SpillState::kFileSystemUnsupported, error};
    default:
      return {SpillState::kIoError, error};
  }
}

File create_nameless(const char* directory) {
  const File file = File::open(directory, O_TMPFILE | O_EXCL | O_RDWR, kFileMode);
  if (file.open_error() != EOPNOTSUPP) return file;
  // overlayfs lacks O_TMPFILE before Linux 6.10.
  Path path;
  path << directory << "/.oakum-spill-" << mix_bits(clock_ns(CLOCK_MONOTONIC) + process_id());
  const File named = File::open(path.c_str(), O_CREAT | O_EXCL | O_RDWR, kFileMode);
  if (named.is_open()) call(SYS_unlinkat, AT_FDCWD, path.c_str(), 0);
  return named;
}

// overlayfs hides what is under it, but passes on this flag, which only ext4 sets.
bool is_on_ext4(const File& file) {
  long flags = 0;
  return call(SYS_ioctl, file.number(), FS_IOC_GETFLAGS, &flags) == 0 &&
         (flags & FS_EXTENT_FL) != 0;
}

}  // namespace

SpillStatus SpillFile::open(const char* directory) {
  struct statfs system {};
  if (const long result = call(SYS_statfs, directory, &system); result != 0) {
    return status_of(static_cast<int>(-result));
  }
  if (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC) {
    return {SpillState::kDirectoryInMemory, 0};
  }
  // The watched heap never reuses an address, and the kernel could refuse to make it private.
  if (mappings_are_rationed()) return {SpillState::kNoAddressSpace, 0};
  File file = create_nameless(directory);
  if (!file.is_open()) return status_of(file.open_error());
  // Copy-on-write and network file systems can fail a write to reserved space, which means SIGBUS.
  on_overlay_ = system.f_type == OVERLAYFS_SUPER_MAGIC;
  if (system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC &&
      !(on_overlay_ && is_on_ext4(file))) {
    file.close();
    return {SpillState::kFileSystemUnsupported, 0};
  }
  file_ = file;
  return status_of(0);
}

SpillStatus SpillFile::reserve(uint64_t offset, size_t bytes) const {
  if (mappings_are_rationed()) return {SpillState::kNoAddressSpace, 0};
  // The last of the disk belongs to the program.
  struct statfs system {};
  if (call(SYS_fstatfs, file_.number(), &system) == 0) {
    const uint64_t spared = min<uint64_t>(system.f_blocks * system.f_bsize / 10, kGiB);
    if (system.f_bavail * system.f_bsize < spared + bytes) return {SpillState::kDiskFull, 0};
  }
  const long result = call(SYS_fallocate, file_.number(), 0, offset, bytes);
  if (result != 0) punch(offset, bytes);
  return status_of(static_cast<int>(-result));
}

bool SpillFile::punch(uint64_t offset, size_t bytes) const {
  constexpr int kMode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  return call(SYS_fallocate, file_.number(), kMode, offset, bytes) == 0;
}

bool SpillFile::map_shared(uintptr_t address, size_t bytes, uint64_t offset) const {
  const long mapped = call(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_FIXED_NOREPLACE, file_.number(), offset);
  if (static_cast<uintptr_t>(mapped) != address) {
    if (!failed(mapped)) unmap(mapped, bytes);
    return false;
  }
  advise(address, bytes, MADV_RANDOM);  // a touch brings back one page, not half a megabyte
  return true;
}

void SpillFile::prepare_for_core_dumps() {
  if (written_mapping_ != 0) return;
  const long mapped = call(SYS_mmap, 0, page_bytes(), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_NORESERVE, file_.number(), 0);
  if (failed(mapped)) return;
  advise(mapped, page_bytes(), MADV_RANDOM);
  mark_as_written(mapped);
  call(SYS_mprotect, mapped, page_bytes(), PROT_NONE);
  written_mapping_ = mapped;
}

void SpillFile::forget() const {
  if (written_mapping_ != 0) unmap(written_mapping_, page_bytes());
}

// Pieces of one mapping join up again, which pieces that were each written to would not.
bool SpillFile::cut_from_written(uintptr_t address, size_t bytes, uint64_t offset) const {
  if (written_mapping_ == 0) return false;
  const long whole =
      call(SYS_mremap, written_mapping_, page_bytes(), offset + bytes, MREMAP_MAYMOVE);
  if (failed(whole)) return false;
  const bool is_moved = call(SYS_mprotect, whole + offset, bytes, PROT_READ | PROT_WRITE) == 0 &&
                        !failed(call(SYS_mremap, whole + offset, bytes, bytes,
                                     MREMAP_MAYMOVE | MREMAP_FIXED, address));
  written_mapping_ = whole;
  unmap(whole + page_bytes(), offset + (is_moved ? 0 : bytes) - page_bytes());
  return is_moved;
}

bool SpillFile::remap_private(uintptr_t address, size_t bytes, uint64_t offset) const {
  return cut_from_written(address, bytes, offset) || remap_private_at_once(address, bytes, offset);
}

bool SpillFile::remap_private_at_once(uintptr_t address, size_t bytes, uint64_t offset) const {
  if (failed(call(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file_.number(), offset))) {
    return false;
  }
  advise(address, bytes, MADV_RANDOM);
  return true;
}

void SpillFile::warm(uint64_t offset, size_t bytes, size_t folio_bytes) const {
  OAKUM_TABLE static char zeroes[64 * kKiB];
  for (size_t done = 0; done < bytes; done += folio_bytes) {
    file_.write_at(zeroes, min(folio_bytes, sizeof zeroes), offset + done);
  }
}

bool SpillFile::write_pages(uint64_t offset, uintptr_t data, size_t bytes) const {
  for (size_t done = 0; done < bytes; done += page_bytes()) {
    if (!file_.write_at(pointer_to(data + done), page_bytes(), offset + done)) return false;
  }
  return true;
}

void SpillFile::start_write_back(uint64_t offset, size_t bytes) const {
  call(SYS_sync_file_range, file_.number(), offset, bytes, SYNC_FILE_RANGE_WRITE);
}

int SpillFile::finish_write_back(uint64_t offset, size_t bytes) const {
  // overlayfs does not pass sync_file_range on to the real file.
  if (on_overlay_) return static_cast<int>(-call(SYS_fdatasync, file_.number()));
  constexpr int kFlags =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  return static_cast<int>(-call(SYS_sync_file_range, file_.number(), offset, bytes, kFlags));
}

void SpillFile::drop_cache(uint64_t offset, size_t bytes) const {
  call(SYS_fadvise64, file_.number(), offset, bytes, POSIX_FADV_DONTNEED);
}

void SpillFile::give_to(uint32_t user, uint32_t group) const {
  call(SYS_fchown, file_.number(), user, group);
}

}  // namespace oakum::os
