#include "spill/spill_file.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "os/clock.h"
#include "os/memory.h"
#include "spill/handover.h"

namespace oakum::os {
namespace {

using abi::SpillState;

constexpr int kFileMode = 0600;
constexpr int kPunchHole = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
// A device cannot grow. This holds all of the arena's ranges, and the file under it is sparse.
constexpr uint64_t kDeviceBytes = 3072 * kGiB;
constexpr Millis kLongestWaitForDevice = 200;

SpillStatus encryption_status(int error) {
  return {error == 0 ? SpillState::kReady : SpillState::kNoEncryption, error};
}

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

SpillStatus SpillFile::open(const char* directory, Storage storage) {
  if (storage == Storage::kNone) return {SpillState::kNotRequested, 0};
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
  storage_ = storage;
  write_error_ = 0;
  file_ = file;
  if (storage == Storage::kOverwritten && !settings.wiper.empty()) {
    handover::give_to_wiper(settings.wiper.view(), file_);
  }
  return status_of(0);
}

void SpillFile::close() {
  request_.close();
  device_.close();
  file_.close();
}

SpillStatus SpillFile::find_encryptor() {
  struct stat about {};
  const long result =
      call(SYS_newfstatat, AT_FDCWD, stats_path(abi::kEncryptorSocketName).c_str(), &about, 0);
  return encryption_status(settings.stats_directory.empty() ? ENOENT : static_cast<int>(-result));
}

SpillStatus SpillFile::ask_for_device() {
  if (!request_.is_open()) {
    if (const SpillStatus found = find_encryptor(); !found.ok()) return found;
    const long sized = call(SYS_ftruncate, file_.number(), kDeviceBytes);
    if (sized != 0) return status_of(static_cast<int>(-sized));
    request_ = handover::ask_encryptor(stats_path(abi::kEncryptorSocketName), file_);
    if (!request_.is_open()) return encryption_status(request_.open_error());
  }
  device_ = handover::await_device(request_, kLongestWaitForDevice);
  if (device_.open_error() != EINPROGRESS) request_.close();
  return encryption_status(device_.open_error());
}

policy::DiskSpace SpillFile::disk_space() const {
  struct statfs system {};
  call(SYS_fstatfs, file_.number(), &system);
  return {system.f_blocks * system.f_bsize, system.f_bavail * system.f_bsize};
}

SpillStatus SpillFile::reserve(uint64_t offset, size_t bytes) const {
  if (mappings_are_rationed()) return {SpillState::kNoAddressSpace, 0};
  // Below the file's end, fallocate ignores the size limit, but a write does not.
  const uint64_t most_bytes = is_encrypted() ? kDeviceBytes : soft_limit(RLIMIT_FSIZE);
  if (offset + bytes > most_bytes) return status_of(EFBIG);
  const auto has_room_for = [this](size_t wanted) {
    const policy::DiskSpace disk = disk_space();
    return disk.total_bytes == 0 ||
           policy::disk_room_bytes(disk, settings.is_on_kubernetes) >= wanted;
  };
  if (!has_room_for(bytes)) return {SpillState::kDiskFull, 0};
  const long result = call(SYS_fallocate, file_.number(), 0, offset, bytes);
  // Other processes may have counted on the same room.
  if (result == 0 && has_room_for(1)) return status_of(0);
  release(offset, bytes);
  return result == 0 ? SpillStatus{SpillState::kDiskFull, 0} : status_of(static_cast<int>(-result));
}

bool SpillFile::release(uint64_t offset, size_t bytes) const {
  return call(SYS_fallocate, file_.number(), kPunchHole, offset, bytes) == 0;
}

bool SpillFile::punch(uint64_t offset, size_t bytes) const {
  if (storage_ == Storage::kOverwritten && !overwrite(offset, bytes)) return false;
  if (is_encrypted()) {
    // A dirty page of the device would fill the hole again. The kernel discards those pages before
    // it finds that the device has no holes; should it ever not, they are written out first.
    call(SYS_fallocate, device_.number(), kPunchHole, offset, bytes);
    finish_write_back(offset, bytes);
    drop_cache(offset, bytes);
  }
  return release(offset, bytes);
}

// The cache comes first, so that no clear text can set out for the disk after we have looked there.
// What never left the cache then costs no write.
bool SpillFile::overwrite(uint64_t offset, size_t bytes) const {
  constexpr size_t kStepBytes = kMiB;  // of zeroes that wait in RAM
  for (const uint64_t end = offset + bytes; offset < end;) {
    const long data = call(SYS_lseek, file_.number(), offset, SEEK_DATA);
    if (data == -ENXIO || data >= static_cast<long>(end)) break;
    if (!failed(data)) offset = data;
    const size_t step = min(end - offset, kStepBytes);
    if (!warm(offset, step, step)) return false;
    note_error(call(SYS_sync_file_range, number(), offset, step, SYNC_FILE_RANGE_WAIT_BEFORE));
    if (has_written_blocks(offset, step) && finish_write_back(offset, step) != 0) return false;
    if ((offset += step) < end) release(offset - step, step);
  }
  return true;
}

// True if in doubt. overlayfs would not have waited for the writes that are under way.
bool SpillFile::has_written_blocks(uint64_t offset, size_t bytes) const {
  constexpr size_t kMostExtents = 8;
  alignas(fiemap) char buffer[sizeof(fiemap) + kMostExtents * sizeof(fiemap_extent)] = {};
  auto* map = reinterpret_cast<fiemap*>(buffer);
  map->fm_start = offset;
  map->fm_length = bytes;
  map->fm_extent_count = kMostExtents;
  if (on_overlay_ || call(SYS_ioctl, file_.number(), FS_IOC_FIEMAP, map) != 0) return true;
  for (size_t index = 0; index < map->fm_mapped_extents; ++index) {
    if ((map->fm_extents[index].fe_flags & FIEMAP_EXTENT_UNWRITTEN) == 0) return true;
  }
  return map->fm_mapped_extents == kMostExtents;
}

bool SpillFile::map_shared(uintptr_t address, size_t bytes, uint64_t offset) const {
  const long mapped = call(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_FIXED_NOREPLACE, number(), offset);
  if (static_cast<uintptr_t>(mapped) != address) {
    if (!failed(mapped)) unmap(mapped, bytes);
    return false;
  }
  advise(address, bytes, MADV_RANDOM);  // a touch brings back one page, not half a megabyte
  return true;
}

void SpillFile::prepare_for_core_dumps() {
  if (has_written_mapping_) return;
  const long mapped = call(SYS_mmap, 0, page_bytes(), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_NORESERVE, number(), 0);
  if (failed(mapped)) return;
  advise(mapped, page_bytes(), MADV_RANDOM);
  mark_as_written(mapped);
  call(SYS_mprotect, mapped, page_bytes(), PROT_NONE);
  written_mapping_ = mapped;
  has_written_mapping_ = true;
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
                  MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, number(), offset))) {
    return false;
  }
  advise(address, bytes, MADV_RANDOM);
  return true;
}

uintptr_t SpillFile::map_private(uint64_t offset, size_t bytes) const {
  const uintptr_t address = map_anonymous(bytes);
  if (address == 0 || remap_private(address, bytes, offset)) return address;
  return 0;  // it may or may not still be mapped, so it is not ours to unmap
}

uint64_t SpillFile::time_read(uint64_t offset, void* buffer, size_t bytes) const {
  call(SYS_fadvise64, number(), 0, 0, POSIX_FADV_RANDOM);
  drop_cache(offset, bytes);
  const uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
  read(offset, buffer, page_bytes());
  const uint64_t took_ns = clock_ns(CLOCK_MONOTONIC) - began_ns;
  read(offset, buffer, bytes);
  return took_ns;
}

bool SpillFile::warm(uint64_t offset, size_t bytes, size_t folio_bytes) const {
  OAKUM_TABLE static char zeroes[64 * kKiB];
  const size_t step = min(folio_bytes, sizeof zeroes);
  for (size_t done = 0; done < bytes; done += step) {
    if (!contents().write_at(zeroes, min(step, bytes - done), offset + done)) return false;
  }
  return true;
}

bool SpillFile::write_pages(uint64_t offset, uintptr_t data, size_t bytes) const {
  for (size_t done = 0; done < bytes; done += page_bytes()) {
    if (!contents().write_at(pointer_to(data + done), page_bytes(), offset + done)) return false;
  }
  return true;
}

void SpillFile::start_write_back(uint64_t offset, size_t bytes) const {
  call(SYS_sync_file_range, number(), offset, bytes, SYNC_FILE_RANGE_WRITE);
}

// The kernel tells of a failed write once, to whoever waits next, whatever range that is for.
int SpillFile::note_error(long result) const {
  if (result != 0) write_error_ = static_cast<int>(-result);
  return write_error_;
}

int SpillFile::finish_write_back(uint64_t offset, size_t bytes) const {
  // overlayfs does not pass sync_file_range on to the real file.
  if (on_overlay_ && !is_encrypted()) return note_error(call(SYS_fdatasync, number()));
  constexpr int kFlags =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  return note_error(call(SYS_sync_file_range, number(), offset, bytes, kFlags));
}

void SpillFile::drop_cache(uint64_t offset, size_t bytes) const {
  call(SYS_fadvise64, number(), offset, bytes, POSIX_FADV_DONTNEED);
}

void SpillFile::give_to(uint32_t user, uint32_t group) const {
  request_.close();  // its device would belong to the old user
  call(SYS_fchown, file_.number(), user, group);
  if (device_.is_open()) call(SYS_fchown, device_.number(), user, group);
}

}  // namespace oakum::os
