#include "spill/arena.h"

#include <sys/auxv.h>

#include "heap/marks.h"
#include "os/address_space.h"
#include "os/memory.h"
#include "service/service.h"
#include "spill/slice_table.h"

namespace oakum::arena {

using heap::kSliceBytes;
using heap::Span;
namespace page_map = heap::page_map;

os::Lock lock;
OAKUM_TABLE SpillRange ranges[kMaxRanges] = {};
Published<size_t> ranges_used;
os::Event disk_event;
os::Event supplied_event;
Published<bool> stalled;
Published<bool> writing_back;
Published<bool> reads_as_noise;
std::atomic<uint64_t> backlog_bytes;
Published<uint64_t> claimed_bytes_total;

namespace {

// What misses the reserve goes to the fast heap and can never spill, so one wait is worth it.
constexpr Millis kLongestWait = 200;
// A buffer that cannot grow in place is read back whole from the same disk, at about this speed,
// and is then all in RAM. Waiting as long is the lesser harm.
constexpr Millis kWaitPerBufferMiB = 30;
constexpr Millis kLongestBufferWait = 10 * kSecond;

constexpr Millis kWaitPerSlice = 4;
constexpr uint64_t kLongBacklogBytes = 8 * kMiB;

SpillRange* main_range;
std::atomic<Millis> owed_wait;  // whichever thread takes it waits

bool outruns_disk() {
  return service::switches.get()->near_target.get() &&
         backlog_bytes.load(kRelaxed) >= kLongBacklogBytes;
}

// A power of two, and about a quarter of the room.
size_t zone_bytes() {
  return size_t{1} << (63 - __builtin_clzll(os::address_space::room_bytes() / 3));
}

// Ranges are not reserved, since that would count against RLIMIT_AS. They lie at random in a part
// of the address space that the kernel fills last, and a range closes if it meets another mapping.
uintptr_t pick_address() {
  const uintptr_t zone = zone_bytes();
  const uint64_t secret = *pointer_to<uint64_t>(getauxval(AT_RANDOM) + 4);
  for (int attempt = 0; attempt < 16; ++attempt) {
    const uint64_t random = mix_bits(mix_bits(secret) + os::clock_ns(CLOCK_MONOTONIC));
    const uintptr_t start =
        os::address_space::floor() + zone + round_down(random % (zone - range_bytes()), 4 * kMiB);
    bool clear = true;
    for (const SpillRange& range : ranges) {
      clear &= range.state.get() == SpillRange::kUnused || start + range_bytes() <= range.start ||
               range.start + range_bytes() <= start;
    }
    if (clear) return start;
  }
  return 0;
}

SpillRange* open_range(bool exclusive) {
  // Growing buffers may use only half of the ranges.
  for (size_t index = 0; index < (exclusive ? kMaxRanges / 2 : kMaxRanges); ++index) {
    SpillRange& range = ranges[index];
    if (range.state.get() != SpillRange::kUnused) continue;
    range.start = pick_address();
    if (range.start == 0) return nullptr;
    range.exclusive = exclusive;
    range.file_offset = kFirstRangeOffset + index * range_bytes();
    range.mapped = range.wanted = range.warmed = range.warming_to = range.notify_at = 0;
    range.state.set(SpillRange::kOpen);
    ranges_used.set(max(ranges_used.get(), index + 1));
    disk_event.notify();
    return &range;
  }
  return nullptr;
}

void close_range(SpillRange& range) {
  if (range.state.get() != SpillRange::kOpen) return;
  range.state.set(SpillRange::kClosing);
  disk_event.notify();
}

// Lets go of the lock meanwhile.
void wait_for_supply(Millis timeout) {
  const uint32_t ticket = supplied_event.ticket();
  lock.unlock();
  disk_event.notify();
  supplied_event.wait(ticket, timeout);
  lock.lock();
}

bool is_being_warmed(const SpillRange& range) {
  return range.warming_to > max(range.warmed, range.frontier.load(kRelaxed));
}

// Makes `bytes` at the range's frontier usable. The range may have closed by the time it returns.
// `buffer_bytes` is the size of the buffer that ends there and is to grow. If there is none, the
// frontier may move past what a stalled disk thread is still writing.
bool make_room(SpillRange& range, size_t bytes, size_t buffer_bytes) {
  const uintptr_t identity = range.start;
  const Millis for_buffer = min(buffer_bytes / kMiB * kWaitPerBufferMiB, kLongestBufferWait);
  Millis first_wait = 0;
  while (range.state.get() == SpillRange::kOpen && range.start == identity) {
    const size_t end = range.frontier.load(kRelaxed) + bytes;
    if (end <= range.warmed) return true;
    // A page that is not warm works too, but its first touch is slow and counts as a major fault.
    const bool being_warmed = is_being_warmed(range);
    const bool worth_warming =
        is_worth_warming(bytes) && !stalled.get() && (reads_as_noise.get() || !writing_back.get());
    if (end <= range.mapped && !being_warmed && !worth_warming) return true;
    if (end > range_bytes() || (end > range.mapped && backing.is_refusing.get())) return false;

    const Millis now = os::monotonic_ms();
    if (first_wait == 0) first_wait = now;
    range.wanted = max(range.wanted, end);
    const Millis patience = for_buffer + (stalled.get() ? 0 : kLongestWait);
    if (now - first_wait < patience) {
      wait_for_supply(patience - (now - first_wait));
    } else {
      stalled.set(true);
      if (end > range.mapped || (being_warmed && buffer_bytes != 0)) return false;
      if (being_warmed) range.frontier.store(range.warming_to, kRelease);  // skipped, so born dead
    }
  }
  return false;
}

void advance(SpillRange& range, Span* span, size_t slices) {
  const size_t offset = range.frontier.load(kRelaxed);
  const size_t bytes = slices * kSliceBytes;
  page_map::assign(range.start + offset, slices, span, page_map::kUnowned);
  range.frontier.store(offset + bytes, kRelease);
  if (offset + bytes > range.notify_at) {
    range.notify_at = range_bytes();
    disk_event.notify();
  }
  if (claimed_bytes_total.get() % service::kKeeperStrideBytes + bytes >=
      service::kKeeperStrideBytes) {
    service::keeper_event.notify();
  }
  claimed_bytes_total.add(bytes);
  if (outruns_disk()) owed_wait.fetch_add(slices * kWaitPerSlice, kRelaxed);
}

SpillRange* main_range_with_room_for(size_t bytes) {
  if (main_range != nullptr && main_range->frontier.load(kRelaxed) + bytes > range_bytes()) {
    close_range(*main_range);
  }
  if (main_range == nullptr || main_range->state.get() != SpillRange::kOpen)
    main_range = open_range(false);
  return main_range;
}

namespace {

// `cold_bytes` at the span's end were not warmed.
bool place(heap::WatchedSpan* span, bool exclusive, size_t& cold_bytes) {
  const os::Guard guard(lock);
  SpillRange* range =
      exclusive && !backing.is_refusing.get() && !stalled.get() ? open_range(true) : nullptr;
  if (range == nullptr) range = main_range_with_room_for(span->bytes());
  if (range == nullptr) return false;
  const bool exclusive_range = range->exclusive;
  const uintptr_t identity = range->start;
  if (!make_room(*range, span->bytes(), 0)) {
    if (exclusive_range && range->start == identity) close_range(*range);
    return false;
  }
  span->start = range->start + range->frontier.load(kRelaxed);
  advance(*range, span, span->slices);
  cold_bytes = min(excess(range->frontier.load(kRelaxed), range->warmed), span->bytes());
  return true;
}

}  // namespace

bool claim(heap::WatchedSpan* span, bool exclusive) {
  size_t cold_bytes = 0;
  if (span->bytes() > range_bytes() / 2 || !place(span, exclusive, cold_bytes)) return false;
  if (cold_bytes != 0 && reads_as_noise.get()) {
    const uintptr_t cold = span->start + span->bytes() - cold_bytes;
    os::advise(cold, cold_bytes, MADV_WILLNEED);  // one read, and not one for each page
    __builtin_memset(pointer_to(cold), 0, cold_bytes);
  }
  return true;
}

bool await_extension(const Span* span, size_t more_slices) {
  const os::Guard guard(lock);
  SpillRange* range = range_containing(span->start, span->bytes());
  return range->exclusive && make_room(*range, more_slices * kSliceBytes, span->bytes());
}

bool extend(const Span* span, size_t more_slices) {
  const os::Guard guard(lock);
  SpillRange& range = *range_containing(span->start, span->bytes());
  const size_t end = range.frontier.load(kRelaxed) + more_slices * kSliceBytes;
  if (range.state.get() != SpillRange::kOpen || end > range.mapped ||
      (end > range.warmed && is_being_warmed(range))) {
    return false;
  }
  advance(range, const_cast<Span*>(span), more_slices);
  return true;
}

void withdraw(const heap::WatchedSpan* span) {
  page_map::assign(span->start, span->slices, nullptr, page_map::kFreed);
  heap::marks::end_use(span->start, span->bytes());  // the addresses are never used again
  const os::Guard guard(lock);
  SpillRange* range = range_containing(span->start, span->bytes());
  const size_t first = (span->start - range->start) / kSliceBytes;
  for (size_t slice = first; slice < first + span->slices; ++slice) {
    SliceTable::of(*range)->revisit_soon(slice);
  }
  if (range->exclusive) close_range(*range);
}

}  // namespace

constinit heap::Backing backing{claim, withdraw, await_extension, extend, true};

void wait_for_backlog() {
  if (OAKUM_LIKELY(owed_wait.load(kRelaxed) == 0)) return;
  supplied_event.wait_until([] { return !outruns_disk(); },
                            min(owed_wait.exchange(0, kRelaxed), kLongestWait));
}

size_t range_bytes() { return min(kMaxRangeBytes, zone_bytes() / 128); }

SpillRange* range_containing(uintptr_t start, size_t bytes) {
  for (SpillRange& range : used_ranges()) {
    const size_t frontier = range.frontier.load(kAcquire);
    if (frontier == 0) continue;
    const size_t offset = start - range.start;
    if (offset < frontier && bytes <= frontier - offset) return &range;
  }
  return nullptr;
}

void disown_ranges() {
  for (SpillRange& range : used_ranges()) {
    if (range.state.get() == SpillRange::kUnused) continue;
    const size_t frontier = range.frontier.load(kRelaxed);
    if (range.mapped > frontier) os::unmap(range.start + frontier, range.mapped - frontier);
    range.mapped = frontier;
    range.state.set(SpillRange::kInherited);
  }
  main_range = nullptr;
  backing.is_refusing.set(false);
  writing_back.set(false);
  backlog_bytes.store(0, kRelaxed);
  stalled.set(false);
}

void retire(SpillRange& range) {
  const os::Guard guard(lock);
  page_map::assign(range.start, range.mapped / kSliceBytes, nullptr, page_map::kUnowned);
  // No later range is likely to lie here.
  page_map::forget(range.start, range.mapped / kSliceBytes);
  range.frontier.store(0, kRelease);
  if (range.mapped != 0) os::unmap(range.start, range.mapped);
  range.table = nullptr;
  range.state.set(SpillRange::kUnused);
  if (main_range == &range) main_range = nullptr;
}

}  // namespace oakum::arena
