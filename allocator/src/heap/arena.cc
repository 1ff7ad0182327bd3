#include "heap/arena.h"

#include <sys/auxv.h>

#include "heap/page_map.h"
#include "os/memory.h"

namespace oakum::heap::arena {

os::Lock lock;
OAKUM_TABLE Lane lanes[kMaxLanes] = {};
Published<size_t> lanes_used;
os::Bell disk_bell;
os::Bell supplied_bell;
os::Bell keeper_bell;
Published<bool> refusing;
Published<bool> stalled;
Published<bool> writing_back;
Published<bool> near_target;
std::atomic<uint64_t> backlog_bytes;
Published<uint64_t> claimed_bytes_total;

namespace {

// What misses the reserve goes to the fast heap and can never spill, so one wait is worth it.
constexpr Millis kLongestWait = 200;
// A buffer that cannot grow in place is read back whole from the same disk, at about this speed,
// and is then all in RAM. Waiting as long is the lesser harm.
constexpr Millis kWaitPerBufferMiB = 30;
constexpr Millis kLongestBufferWait = 10 * kSecond;

// The file's first page belongs to no lane; see SpillFile::prepare_for_core_dumps().
constexpr uint64_t kFirstLaneOffset = kSliceBytes;

constexpr Millis kWaitPerSlice = 4;
constexpr uint64_t kLongBacklogBytes = 8 * kMiB;

Lane* main_lane;
std::atomic<Millis> owed_wait;  // whichever thread takes it waits

bool outruns_disk() {
  return near_target.get() && backlog_bytes.load(kRelaxed) >= kLongBacklogBytes;
}

// The largest power of two below the main stack: about half of the address space.
uintptr_t half_address_space() {
  return uintptr_t{1} << (63 - __builtin_clzll(getauxval(AT_RANDOM)));
}

// Lanes are not reserved, since that would count against RLIMIT_AS. They lie at random in a part of
// the address space that the kernel fills last, and a lane closes if it meets another mapping.
uintptr_t pick_address() {
  const uintptr_t zone = half_address_space() / 2;
  const uint64_t secret = *pointer_to<uint64_t>(getauxval(AT_RANDOM) + 4);
  for (int attempt = 0; attempt < 16; ++attempt) {
    const uint64_t random = mix_bits(mix_bits(secret) + os::clock_ns(CLOCK_MONOTONIC));
    const uintptr_t start = zone + round_down(random % (zone - lane_bytes()), 4 * kMiB);
    bool clear = true;
    for (const Lane& lane : lanes) {
      clear &= lane.state.get() == Lane::kUnused || start + lane_bytes() <= lane.start ||
               lane.start + lane_bytes() <= start;
    }
    if (clear) return start;
  }
  return 0;
}

Lane* open_lane(bool exclusive) {
  // Growing buffers may use only half of the lanes.
  for (size_t index = 0; index < (exclusive ? kMaxLanes / 2 : kMaxLanes); ++index) {
    Lane& lane = lanes[index];
    if (lane.state.get() != Lane::kUnused) continue;
    lane.start = pick_address();
    if (lane.start == 0) return nullptr;
    lane.exclusive = exclusive;
    lane.file_offset = kFirstLaneOffset + index * lane_bytes();
    lane.mapped = lane.wanted = lane.warmed = lane.warming_to = lane.ring_at = 0;
    lane.state.set(Lane::kOpen);
    lanes_used.set(max(lanes_used.get(), index + 1));
    disk_bell.ring();
    return &lane;
  }
  return nullptr;
}

void close_lane(Lane& lane) {
  if (lane.state.get() != Lane::kOpen) return;
  lane.state.set(Lane::kClosing);
  disk_bell.ring();
}

// Lets go of the lock meanwhile.
void wait_for_supply(Millis timeout) {
  const uint32_t ticket = supplied_bell.ticket();
  lock.unlock();
  disk_bell.ring();
  supplied_bell.wait(ticket, timeout);
  lock.lock();
}

bool is_being_warmed(const Lane& lane) {
  return lane.warming_to > max(lane.warmed, lane.frontier.load(kRelaxed));
}

// Makes `bytes` at the lane's frontier usable. The lane may have closed by the time it returns.
// `buffer_bytes` is the size of the buffer that ends there and is to grow. If there is none, the
// frontier may move past what a stalled disk thread is still writing.
bool make_room(Lane& lane, size_t bytes, size_t buffer_bytes) {
  const uintptr_t identity = lane.start;
  const Millis for_buffer = min(buffer_bytes / kMiB * kWaitPerBufferMiB, kLongestBufferWait);
  Millis first_wait = 0;
  while (lane.state.get() == Lane::kOpen && lane.start == identity) {
    const size_t end = lane.frontier.load(kRelaxed) + bytes;
    if (end <= lane.warmed) return true;
    // A page that is not warm works too, but its first touch is slow and counts as a major fault.
    const bool being_warmed = is_being_warmed(lane);
    const bool worth_warming = bytes <= kMostWarmBytes && !writing_back.get() && !stalled.get();
    if (end <= lane.mapped && !being_warmed && !worth_warming) return true;
    if (end > lane_bytes() || (end > lane.mapped && refusing.get())) return false;

    const Millis now = os::monotonic_ms();
    if (first_wait == 0) first_wait = now;
    lane.wanted = max(lane.wanted, end);
    const Millis patience = for_buffer + (stalled.get() ? 0 : kLongestWait);
    if (now - first_wait < patience) {
      wait_for_supply(patience - (now - first_wait));
    } else {
      stalled.set(true);
      if (end > lane.mapped || (being_warmed && buffer_bytes != 0)) return false;
      if (being_warmed) lane.frontier.store(lane.warming_to, kRelease);  // skipped, so born dead
    }
  }
  return false;
}

void advance(Lane& lane, Span* span, size_t slices) {
  const size_t offset = lane.frontier.load(kRelaxed);
  const size_t bytes = slices * kSliceBytes;
  page_map::assign(lane.start + offset, slices, span, page_map::kUnowned);
  lane.frontier.store(offset + bytes, kRelease);
  if (offset + bytes > lane.ring_at) {
    lane.ring_at = lane_bytes();
    disk_bell.ring();
  }
  if (claimed_bytes_total.get() % kKeeperStrideBytes + bytes >= kKeeperStrideBytes) {
    keeper_bell.ring();
  }
  claimed_bytes_total.add(bytes);
  if (outruns_disk()) owed_wait.fetch_add(slices * kWaitPerSlice, kRelaxed);
}

Lane* main_lane_with_room_for(size_t bytes) {
  if (main_lane != nullptr && main_lane->frontier.load(kRelaxed) + bytes > lane_bytes()) {
    close_lane(*main_lane);
  }
  if (main_lane == nullptr || main_lane->state.get() != Lane::kOpen) main_lane = open_lane(false);
  return main_lane;
}

}  // namespace

void wait_for_backlog() {
  if (OAKUM_LIKELY(owed_wait.load(kRelaxed) == 0)) return;
  supplied_bell.wait_until([] { return !outruns_disk(); },
                           min(owed_wait.exchange(0, kRelaxed), kLongestWait));
}

size_t lane_bytes() { return min(kMaxLaneBytes, half_address_space() / 256); }

bool claim(Span* span, bool exclusive) {
  if (span->bytes() > lane_bytes() / 2) return false;
  const os::Guard guard(lock);
  Lane* lane = exclusive && !refusing.get() && !stalled.get() ? open_lane(true) : nullptr;
  if (lane == nullptr) lane = main_lane_with_room_for(span->bytes());
  if (lane == nullptr) return false;
  const bool exclusive_lane = lane->exclusive;
  const uintptr_t identity = lane->start;
  if (!make_room(*lane, span->bytes(), 0)) {
    if (exclusive_lane && lane->start == identity) close_lane(*lane);
    return false;
  }
  span->start = lane->start + lane->frontier.load(kRelaxed);
  advance(*lane, span, span->slices);
  return true;
}

bool await_extension(const Span* span, size_t more_slices) {
  const os::Guard guard(lock);
  Lane* lane = lane_containing(span->start, span->bytes());
  return lane->exclusive && make_room(*lane, more_slices * kSliceBytes, span->bytes());
}

bool extend(const Span* span, size_t more_slices) {
  const os::Guard guard(lock);
  Lane& lane = *lane_containing(span->start, span->bytes());
  const size_t end = lane.frontier.load(kRelaxed) + more_slices * kSliceBytes;
  if (lane.state.get() != Lane::kOpen || end > lane.mapped ||
      (end > lane.warmed && is_being_warmed(lane))) {
    return false;
  }
  advance(lane, const_cast<Span*>(span), more_slices);
  return true;
}

void withdraw(const Span* span) {
  page_map::assign(span->start, span->slices, nullptr, page_map::kFreed);
  const os::Guard guard(lock);
  Lane* lane = lane_containing(span->start, span->bytes());
  if (lane->exclusive) close_lane(*lane);
}

Lane* lane_containing(uintptr_t start, size_t bytes) {
  for (size_t index = 0; index < lanes_used.get(); ++index) {
    const size_t frontier = lanes[index].frontier.load(kAcquire);
    if (frontier == 0) continue;
    const size_t offset = start - lanes[index].start;
    if (offset < frontier && bytes <= frontier - offset) return &lanes[index];
  }
  return nullptr;
}

void disown_lanes() {
  for (size_t index = 0; index < lanes_used.get(); ++index) {
    Lane& lane = lanes[index];
    if (lane.state.get() == Lane::kUnused) continue;
    const size_t frontier = lane.frontier.load(kRelaxed);
    if (lane.mapped > frontier) os::unmap(lane.start + frontier, lane.mapped - frontier);
    lane.mapped = frontier;
    lane.state.set(Lane::kInherited);
  }
  main_lane = nullptr;
  refusing.set(false);
  writing_back.set(false);
  backlog_bytes.store(0, kRelaxed);
  stalled.set(false);
}

void retire(Lane& lane) {
  const os::Guard guard(lock);
  page_map::assign(lane.start, lane.mapped / kSliceBytes, nullptr, page_map::kUnowned);
  lane.frontier.store(0, kRelease);
  if (lane.mapped != 0) os::unmap(lane.start, lane.mapped);
  lane.ledger = nullptr;
  lane.state.set(Lane::kUnused);
  if (main_lane == &lane) main_lane = nullptr;
}

}  // namespace oakum::heap::arena
