#include "spill/reserve.h"

#include "heap/page_map.h"
#include "service/settings.h"
#include "spill/page_traits.h"
#include "spill/slice_table.h"

namespace oakum {
namespace {

constexpr size_t kLeastWarmBytes = 256 * kKiB;

constexpr size_t kWarmStepBytes = kMiB;
constexpr size_t kLeastExtensionBytes = kMiB;

constexpr Millis kRetryAfter = 2 * kSecond;
constexpr Millis kRetryForDeviceAfter = 200;
constexpr Millis kLookForEncryptorEvery = 10 * kSecond;

}  // namespace

void Reserve::set_status(os::SpillStatus status) {
  error_.set(status.error);
  state_.set(status.state);
  if (!status.ok()) failed_at_ = os::monotonic_ms();
  const os::Guard guard(arena::lock);
  arena::backing.is_refusing.set(!status.ok());
  if (status.ok()) return;
  for (SpillRange& range : arena::used_ranges()) range.wanted = 0;
  arena::supplied_event.notify();
}

bool Reserve::open() {
  const os::SpillStatus opened = file_.open(settings.spill_directory.c_str(), settings.storage);
  if (opened.ok()) {
    default_limit_bytes_.set(policy::default_spill_limit_bytes(file_.disk_space()));
    const bool shared = !settings.stats_directory.empty();
    quota_.open(shared ? stats_path("spill-quota").c_str() : nullptr, limit_bytes());
  }
  set_status(opened);
  return opened.ok();
}

uint64_t Reserve::limit_bytes() const {
  const bool has_default =
      settings.spill_limit_bytes == kNoLimit && default_limit_bytes_.get() != 0;
  return has_default ? default_limit_bytes_.get() : settings.spill_limit_bytes;
}

bool Reserve::obtain_device() {
  set_status(is_needed_soon.get() ? file_.ask_for_device() : os::SpillFile::find_encryptor());
  arena::reads_as_noise.set(true);
  return !file_.lacks_device();
}

// The encryptor may be just starting, or about to answer.
Millis Reserve::retry_after() const {
  const bool is_awaited = is_needed_soon.get() && state_.get() == abi::SpillState::kNoEncryption &&
                          (error_.get() == ENOENT || error_.get() == EINPROGRESS);
  return is_awaited ? kRetryForDeviceAfter : kRetryAfter;
}

Millis Reserve::rest() const {
  if (state_.get() == abi::SpillState::kNotRequested) return os::kForever;
  if (!status().ok()) return retry_after();
  return file_.lacks_device() ? kLookForEncryptorEvery : os::kForever;
}

bool Reserve::top_up(bool may_map) {
  bool may_try =
      status().ok() || (!has_stray_data_ && os::monotonic_ms() - failed_at_ >= retry_after());
  if (may_try && !file_.is_open()) may_try = open();
  if (may_try && file_.lacks_device()) may_try = obtain_device();
  is_usable_.store(file_.is_open() && !file_.lacks_device() && !has_stray_data_, kRelease);
  if (may_try && !may_map) set_status({abi::SpillState::kNoAddressSpace, 0});
  may_try &= may_map;

  const Millis failed_before = failed_at_;
  bool progressed = false;
  for (size_t index = 0; index < arena::ranges_used.get(); ++index) {
    progressed |= tend(arena::ranges[index], may_try && failed_at_ == failed_before);
  }
  // A retry in which nothing failed means that there is room again.
  if (may_try && !status().ok() && failed_at_ == failed_before) {
    set_status({abi::SpillState::kReady, 0});
  }
  return progressed;
}

// Enough for a few seconds of growth, but not so much of a small limit that others go without.
size_t Reserve::reserve_bytes(const SpillRange& range) const {
  const size_t ample = range.exclusive ? clamp(range.mapped / 2, 4 * kMiB, 64 * kMiB)
                                       : max(16 * warm_ahead_bytes_, 8 * kMiB);
  return clamp<uint64_t>(limit_bytes() / 16, kLeastExtensionBytes, ample);
}

size_t Reserve::warm_ahead_of(const SpillRange& range) const {
  return range.exclusive ? kLeastWarmBytes : max(warm_ahead_bytes_, kLeastWarmBytes);
}

bool Reserve::tend(SpillRange& range, bool may_map) {
  size_t missing = 0;
  {
    const os::Guard guard(arena::lock);
    if (range.state.get() == SpillRange::kClosing) {
      range.frontier.store(range.mapped, kRelease);  // the keeper finds the rest dead
      range.state.set(SpillRange::kClosed);
    }
    if (range.state.get() != SpillRange::kOpen) return false;
    const size_t frontier = range.frontier.load(kRelaxed);
    const size_t reserve = reserve_bytes(range);
    // After a failure, only space that is really taken shows that the cause has gone.
    const size_t needed = max(range.wanted, status().ok() ? 0 : range.mapped + 1);
    if (range.mapped < max(needed, frontier + reserve / 2)) {
      const size_t goal = round_up(max(needed, frontier + reserve), kLeastExtensionBytes);
      missing = excess(min(goal, arena::range_bytes()), range.mapped);
    }
    range.notify_at = excess(range.warmed, warm_ahead_of(range) / 2);
  }
  if (missing != 0 && may_map) return extend(range, missing);
  return warm(range);
}

os::SpillStatus Reserve::take_disk(const os::SpillFile& file, uint64_t file_offset, size_t bytes) {
  os::SpillStatus taken{abi::SpillState::kLimitReached, 0};
  if (quota_.resize(file_bytes() + bytes)) taken = file.reserve(file_offset, bytes);
  if (taken.ok()) file_bytes_.add(bytes);
  quota_.resize(file_bytes());
  return taken;
}

os::SpillStatus Reserve::take_space(uint64_t file_offset, size_t& bytes, size_t least_bytes) {
  os::SpillStatus taken = take_disk(file_, file_offset, bytes);
  if (!taken.ok() && bytes > least_bytes) {
    bytes = least_bytes;
    taken = take_disk(file_, file_offset, bytes);
  }
  if (taken.ok()) {
    file_.prepare_for_core_dumps();
  } else {
    set_status(taken);
  }
  return taken;
}

// Only this thread changes `mapped` or ends kClosing, so the range stays put without the lock.
bool Reserve::extend(SpillRange& range, size_t bytes) {
  const uint64_t file_offset = range.file_offset + range.mapped;
  const uintptr_t address = range.start + range.mapped;
  if (!take_space(file_offset, bytes, kLeastExtensionBytes).ok()) return false;
  page_traits::forget(address, bytes);
  void* table = range.table != nullptr ? range.table : SliceTable::create();
  const bool mapped = table != nullptr && heap::page_map::cover(address, bytes) &&
                      file_.map_shared(address, bytes, file_offset);
  {
    const os::Guard guard(arena::lock);
    if (range.table == nullptr) range.table = table;  // others read it without the lock
    if (mapped) range.mapped += bytes;
    if (!mapped) range.state.set(SpillRange::kClosing);
    arena::stalled.set(false);
  }
  arena::supplied_event.notify();
  if (!mapped) {
    give_back(file_offset, bytes);
    set_status({abi::SpillState::kNoAddressSpace, 0});
  }
  return true;
}

// Zeroes written in slices become folios of one slice. The program then fills them four times as
// cheaply as single pages, while a hot object still pins no more than its own slice.
bool Reserve::warm(SpillRange& range) {
  size_t from = 0;
  size_t to = 0;
  {
    const os::Guard guard(arena::lock);
    const size_t frontier = range.frontier.load(kRelaxed);
    from = max(range.warmed, frontier);
    const size_t awaited =
        arena::is_worth_warming(excess(range.wanted, frontier)) ? range.wanted : 0;
    to = min(min(range.mapped, from + kWarmStepBytes),
             max(awaited, frontier + warm_ahead_of(range)));
    if (from >= to || (from >= awaited && from > frontier + warm_ahead_of(range) / 4 * 3))
      return false;
    range.warmed = from;
    range.warming_to = to;
  }
  if (!file_.warm(range.file_offset + from, to - from, heap::kSliceBytes) && file_.is_encrypted()) {
    const os::Guard guard(arena::lock);
    range.warming_to = range.warmed;  // whoever takes it zeroes it
    return false;
  }
  const Millis now = os::monotonic_ms();
  const Millis gap = now - warmed_at_;
  warmed_at_ = now;
  if (gap < 50) warm_ahead_bytes_ += warm_ahead_bytes_ / 4;
  if (gap > 500) warm_ahead_bytes_ /= 2;
  // What is written ahead takes RAM, which a small watched heap would notice.
  warm_ahead_bytes_ = min<size_t>(warm_ahead_bytes_, arena::claimed_bytes_total.get() / 16);
  warm_ahead_bytes_ =
      clamp(round_up(warm_ahead_bytes_, heap::kSliceBytes), kLeastWarmBytes, arena::kMostWarmBytes);
  {
    const os::Guard guard(arena::lock);
    range.warmed = to;
    arena::stalled.set(false);
  }
  arena::supplied_event.notify();
  return true;
}

void Reserve::give_back(uint64_t file_offset, size_t bytes) {
  if (!file_.punch(file_offset, bytes)) {
    has_stray_data_ = true;
    return set_status({abi::SpillState::kIoError, 0});
  }
  file_bytes_.subtract(bytes);
  quota_.resize(file_bytes());
}

bool Reserve::write_image(uint64_t file_offset, uintptr_t data, size_t bytes) {
  if (!file_.is_open() || file_.lacks_device()) return false;
  if (!image_file_.is_open()) {
    if (!image_file_.open(settings.spill_directory.c_str(), settings.storage).ok()) return false;
    // Otherwise the keeper's mmap could wait for the journal.
    os::call(SYS_fcntl, image_file_.number(), F_SETFL, O_NOATIME);
  }
  if (image_file_.lacks_device() && !image_file_.ask_for_device().ok()) return false;
  if (!take_disk(image_file_, file_offset, bytes).ok()) return false;
  if (image_file_.write_pages(file_offset, data, bytes)) return true;
  give_back_image(file_offset, bytes);
  return false;
}

void Reserve::give_back_image(uint64_t file_offset, size_t bytes) {
  if (!image_file_.punch(file_offset, bytes)) return;
  file_bytes_.subtract(bytes);
  quota_.resize(file_bytes());
}

uint64_t Reserve::warm_bytes() {
  const os::Guard guard(arena::lock);
  uint64_t bytes = 0;
  for (const SpillRange& range : arena::used_ranges()) {
    if (range.state.get() == SpillRange::kOpen)
      bytes += excess(range.warmed, range.frontier.load(kRelaxed));
  }
  return bytes;
}

}  // namespace oakum
