#include "spill/shared_quota.h"

#include "base/bitmap.h"
#include "os/memory.h"

namespace oakum::os {

void SharedQuota::open(const char* path, uint64_t limit_bytes) {
  constexpr uint64_t kLargestSharedLimit = 8192 * kGiB;
  limit_bytes_ = limit_bytes;
  if (path == nullptr || limit_bytes > kLargestSharedLimit) return;
  held_ = pointer_to<uint64_t>(map_anonymous(limit_bytes / kGrantBytes / 8 + 8));
  if (held_ == nullptr) return;
  constexpr int kFlags = O_RDWR | O_NOFOLLOW | O_NONBLOCK;
  file_ = File::open(path, kFlags | O_CREAT | O_EXCL, 0666);
  call(SYS_fchmod, file_.number(), 0666);  // workers may run as another user
  if (!file_.is_open()) file_ = File::open(path, kFlags);
}

bool SharedQuota::resize(uint64_t bytes) {
  if (bytes > limit_bytes_) return false;
  if (!file_.is_open()) return true;
  const size_t wanted = round_up(bytes, kGrantBytes) / kGrantBytes;
  while (held_count_ < wanted) {
    if (!take_one()) return false;
  }
  for (size_t grant = 0; held_count_ > wanted; --held_count_) {
    grant = find_bit(held_, grant, limit_bytes_ / kGrantBytes, true);
    struct flock range {};
    control(F_SETLK, F_UNLCK, grant, range);
    assign_bits(held_, grant, 1, false);
    cursor_ = min(cursor_, grant);
  }
  return true;
}

bool SharedQuota::take_one() {
  const size_t grants = limit_bytes_ / kGrantBytes;
  for (int lap = 0; lap < 2; ++lap, cursor_ = 0) {
    while ((cursor_ = find_bit(held_, cursor_, grants, false)) < grants) {
      struct flock range {};
      if (control(F_SETLK, F_WRLCK, cursor_, range) == 0) {
        assign_bits(held_, cursor_, 1, true);
        ++held_count_;
        return true;
      }
      control(F_GETLK, F_WRLCK, cursor_, range);
      cursor_ = max<size_t>(cursor_ + 1, range.l_start + range.l_len);
    }
  }
  return false;
}

long SharedQuota::control(int command, short type, size_t grant, struct flock& range) const {
  range.l_type = type;
  range.l_start = static_cast<off_t>(grant);
  range.l_len = 1;
  return call(SYS_fcntl, file_.number(), command, &range);
}

}  // namespace oakum::os
