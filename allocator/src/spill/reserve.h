#pragma once

#include "spill/arena.h"
#include "spill/shared_quota.h"
#include "spill/spill_file.h"

namespace oakum {

// Owns the spill file, and keeps disk space reserved, mapped and warm ahead of each open range.
// It belongs to the disk thread; the const members are for the keeper too.
class Reserve {
 public:
  // How long the disk thread may rest when it has nothing to do.
  Millis rest() const;

  // Does one step's worth for each range. False if there was nothing that it could do.
  bool top_up(bool may_map);
  // Lowers `bytes` to the least if they cannot all be had. A refusal becomes the status.
  os::SpillStatus take_space(uint64_t file_offset, size_t& bytes, size_t least_bytes);
  void give_back(uint64_t file_offset, size_t bytes);

  // Images of merged pages have a file of their own, under the same limit.
  bool write_image(uint64_t file_offset, uintptr_t data, size_t bytes);
  void give_back_image(uint64_t file_offset, size_t bytes);

  bool is_usable() const { return is_usable_.load(kAcquire); }
  const os::SpillFile& file() const { return file_; }
  const os::SpillFile& image_file() const { return image_file_; }
  os::SpillStatus status() const { return {state_.get(), error_.get()}; }
  uint64_t file_bytes() const { return file_bytes_.get(); }
  uint64_t limit_bytes() const;
  static uint64_t warm_bytes();

  // Set by the keeper. A device costs the node memory, so none is asked for until then.
  Published<bool> is_needed_soon;

 private:
  using SpillRange = arena::SpillRange;

  void set_status(os::SpillStatus status);
  bool open();
  bool obtain_device();
  Millis retry_after() const;
  bool tend(SpillRange& range, bool may_map);
  bool extend(SpillRange& range, size_t bytes);
  os::SpillStatus take_disk(const os::SpillFile& file, uint64_t file_offset, size_t bytes);
  bool warm(SpillRange& range);
  size_t reserve_bytes(const SpillRange& range) const;
  size_t warm_ahead_of(const SpillRange& range) const;

  os::SpillFile file_;
  os::SpillFile image_file_;
  os::SharedQuota quota_;
  Published<abi::SpillState> state_;
  Published<int> error_;
  std::atomic<bool> is_usable_;  // release and acquire publish the file and its device
  Published<uint64_t> file_bytes_;
  Published<uint64_t> default_limit_bytes_;  // 0 until the file is open
  bool has_stray_data_ = false;  // a range that would not read as zeroes if it were mapped again
  Millis failed_at_ = 0;
  Millis warmed_at_ = 0;
  size_t warm_ahead_bytes_ = 0;
};

}  // namespace oakum
