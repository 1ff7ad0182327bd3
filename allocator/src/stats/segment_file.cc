#include "stats/segment_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>

#include "abi/usage.h"
#include "os/clock.h"
#include "service/settings.h"

namespace oakum {
namespace {

// A dead process's last snapshot is evidence, but it is kept in RAM.
constexpr size_t kDeadSegmentsKept = 4;
constexpr size_t kMostEntriesRead = 65536;
constexpr size_t kSurveyOffset = abi::kFirstSlotOffset + 2 * abi::kSlotBytes;
constexpr size_t kUsageOffset = abi::kFirstSlotOffset + abi::kUsageSlot * abi::kSlotBytes;

uint64_t start_ticks() {
  char buffer[1024] = {};
  const View stat = os::read_file("/proc/self/stat", buffer);
  size_t name_end = stat.size();
  while (name_end != 0 && stat[name_end] != ')') --name_end;
  View fields = stat.after(name_end + 2);
  for (int field = 3; field < 22; ++field) fields.take_until(' ');
  return fields.take_number();
}

// 0 unless the segment's process has died.
time_t time_of_death(const Path& path) {
  const os::ScopedFile file(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct flock holder {};
  holder.l_type = F_WRLCK;
  struct stat about {};
  const bool dead = os::call(SYS_fcntl, file.number(), F_GETLK, &holder) == 0 &&
                    holder.l_type == F_UNLCK && os::call(SYS_fstat, file.number(), &about) == 0 &&
                    about.st_size != 0;  // an empty one is about to be locked
  return dead ? about.st_mtime : 0;
}

void remove_old_segments() {
  struct Dead {
    Text<64> name;
    time_t died_at = 0;
  } kept[kDeadSegmentsKept];

  const os::ScopedFile directory(settings.stats_directory.c_str(), O_RDONLY | O_DIRECTORY);
  size_t seen = 0;
  directory.for_each_entry([&](View name) {
    if (++seen > kMostEntriesRead || !name.ends_with(abi::kSegmentSuffix)) return;
    Dead found;
    found.name << name;
    found.died_at = time_of_death(stats_path(found.name.view()));
    for (Dead& newer : kept) {
      if (found.died_at > newer.died_at) std::swap(found, newer);
    }
    if (found.died_at != 0) os::call(SYS_unlinkat, directory.number(), found.name.c_str(), 0);
  });
}

os::File create_named(Path& path) {
  Text<64> name;
  name << static_cast<uint64_t>(os::process_id()) << "-" << start_ticks() << abi::kSegmentSuffix;
  path = stats_path(name.view());
  remove_old_segments();
  os::call(SYS_unlinkat, AT_FDCWD, path.c_str(), 0);  // from before an exec
  const os::File file = os::File::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL, 0644);
  struct flock whole {};
  whole.l_type = F_WRLCK;
  os::call(SYS_fcntl, file.number(), F_SETLK, &whole);
  os::call(SYS_fchmod, file.number(), 0644);  // the directory decides who may read it
  return file;
}

}  // namespace

void SegmentFile::create() {
  if (!settings.stats_directory.empty()) file_ = create_named(request_path_);
  if (!request_path_.empty()) request_path_ << abi::kScanRequestSuffix;
  if (!file_.is_open()) {
    file_ = os::File(os::call(SYS_memfd_create, abi::kSegmentMemfdName, MFD_CLOEXEC));
  }
  const abi::SegmentHeader header{abi::kSegmentMagic,
                                  abi::kVersion,
                                  abi::kFirstSlotOffset,
                                  abi::kSlotBytes,
                                  static_cast<uint32_t>(os::process_id()),
                                  os::unix_ms()};
  file_.write_at(&header, sizeof header, 0);
  os::call(SYS_ftruncate, file_.number(), kSurveyOffset);
  // Apart, since RLIMIT_FSIZE may allow the one and not the other.
  os::call(SYS_ftruncate, file_.number(), kSurveyOffset + abi::kSlotBytes);
  os::call(SYS_ftruncate, file_.number(), kUsageOffset + abi::kSlotBytes);
}

void SegmentFile::write(View snapshot, uint64_t sequence) const {
  const size_t offset = abi::kFirstSlotOffset + sequence % 2 * abi::kSlotBytes;
  file_.write_at(snapshot.data(), snapshot.size(), offset);
}

bool SegmentFile::write_survey(const void* part, size_t bytes, size_t offset) const {
  return file_.write_at(part, bytes, kSurveyOffset + offset);
}

abi::ScanRequest SegmentFile::read_scan_request() const {
  const auto read = [](const os::File& file, uint64_t offset) {
    abi::ScanRequest request{};
    const bool is_whole = file.read_all_at(&request, sizeof request, offset);
    return is_whole && request.magic == abi::kScanRequestMagic ? request : abi::ScanRequest{};
  };
  const abi::ScanRequest inside = read(file_, abi::kScanRequestOffset);
  if (request_path_.empty()) return inside;
  const os::ScopedFile file(request_path_.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  const abi::ScanRequest beside = read(file, 0);
  return beside.id > inside.id ? beside : inside;
}

void SegmentFile::write_usage(View snapshot) const {
  file_.write_at(snapshot.data(), snapshot.size(), kUsageOffset);
}

}  // namespace oakum
