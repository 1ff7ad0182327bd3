#include "spill/read_ahead.h"

#include "base/bitmap.h"
#include "heap/marks.h"
#include "service/service.h"
#include "spill/disk.h"
#include "spill/slice_table.h"

namespace oakum {
namespace {

using heap::kSliceBytes;
using heap::Mark;

constexpr uint64_t kLeastFileBytes = 16 * kMiB;
constexpr Millis kListenEvery = 40;
constexpr Millis kFollowEvery = 2;
constexpr Millis kGoneAfter = 250;
constexpr Millis kSamePassFor = kSecond;
constexpr uint64_t kSearchNs = 3'000'000;
constexpr long kBurstFaults = 24;
constexpr size_t kFirstWindow = 8;
constexpr size_t kWidestWindow = 192;
constexpr size_t kLongestGap = 512;  // slices that are not spilled

uintptr_t word_of(uintptr_t slice) { return round_down(slice, heap::marks::kWordBytes); }
bool has_slice(uint64_t slices, uintptr_t slice) {
  return (slices >> heap::page_map::index_of(slice) % 64 & 1) != 0;
}

// Such a slice can be unmapped, which is far cheaper than paging it out.
bool is_shared(uintptr_t slice) {
  const arena::SpillRange* range = arena::range_containing(slice, kSliceBytes);
  if (range == nullptr || range->state.get() == arena::SpillRange::kInherited) return false;
  const SliceTable& table = *SliceTable::of(*range);
  const size_t index = (slice - range->start) / kSliceBytes;
  return table.lent_slices == 0 && table.slices[index].private_pages.get() == 0 &&
         !table.groups[index / kGroupSlices].retired;
}

// Gathers neighbouring slices, which may come in falling order, into one job.
class Jobs {
 public:
  explicit Jobs(disk::Job::Kind kind) : kind_(kind) {}
  ~Jobs() { finish(); }

  void add(uintptr_t slice) {
    if ((slice != end_ && slice + kSliceBytes != start_) || end_ - start_ >= kMiB) {
      finish();
      start_ = end_ = slice;
    }
    start_ = min(start_, slice);
    end_ = max(end_, slice + kSliceBytes);
  }

 private:
  void finish() const {
    if (end_ == start_ || disk::queue_room() == 0) return;
    uint64_t file_offset = 0;
    if (kind_ == disk::Job::kEvictPassed) {
      const arena::SpillRange& range = *arena::range_containing(start_, 1);
      file_offset = range.file_offset + (start_ - range.start);
      os::advise(start_, end_ - start_, MADV_DONTNEED);
    }
    disk::queue({kind_, start_, file_offset, end_ - start_});
  }

  disk::Job::Kind kind_;
  uintptr_t start_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace

ReadAhead::ReadAhead(const Context& context)
    : context_(context), major_faults_(os::major_faults()) {
  // An earlier keeper's, such as the parent's.
  for (uintptr_t at = 0;
       (at = heap::marks::next_word(at + 1, Mark::kReadAhead, Mark::kReadAhead));) {
    heap::marks::clear(Mark::kReadAhead, at, heap::marks::kWordBytes);
  }
}

Millis ReadAhead::run() {
  const Millis now = os::monotonic_ms();
  const uint64_t elapsed_ns = min(now - ran_at_, kSecond) * 1'000'000;
  ran_at_ = now;
  bool has_stream = false;
  bool is_reading = false;
  for (Stream& stream : streams_) {
    if (stream.front != 0) follow(stream, now);
    has_stream |= stream.front != 0;
    is_reading |= stream.front != 0 && now - stream.moved_at < kListenEvery;
  }
  budget_.earn(elapsed_ns);
  if (is_reading && budget_.left_ns() > 0) budget_.spent_ns += static_cast<int64_t>(elapsed_ns);
  if (!has_stream && (disk::file_bytes() < kLeastFileBytes || !disk::started()))
    return os::kForever;

  const long faults = os::major_faults();
  const bool is_burst = faults - major_faults_ >= kBurstFaults;
  if (!is_burst && now - counted_at_ >= 2 * kListenEvery) failed_searches_ = search_at_ = 0;
  if (is_burst || now - counted_at_ >= 2 * kListenEvery) {
    major_faults_ = faults;
    counted_at_ = now;
  }
  if ((is_burst || cursor_ != 0) && now >= search_at_) is_reading |= search(now);
  disk::submit();
  if (is_reading || cursor_ != 0) return kFollowEvery;
  return has_stream || (is_burst && failed_searches_ < 3) ? 5 * kFollowEvery : kListenEvery;
}

// Faults in no order would have it search in vain, so it does that ever less often.
bool ReadAhead::search(Millis now) {
  const uint64_t ends_ns = os::clock_ns(CLOCK_MONOTONIC) + kSearchNs;
  bool has_found = false;
  while ((cursor_ = heap::marks::next_word(cursor_ + 1, Mark::kOutOfRam, Mark::kOutOfRam)) != 0) {
    has_found |= search_word(cursor_, now);
    if (os::clock_ns(CLOCK_MONOTONIC) >= ends_ns) break;
  }
  if (has_found) failed_searches_ = 0;
  if (cursor_ == 0 && !has_found) {
    failed_searches_ = min(failed_searches_ + 1, 9);
    search_at_ = now + (kFollowEvery << failed_searches_);
  }
  return has_found;
}

// Of the 64 from `start`.
uint64_t ReadAhead::touched_slices(uintptr_t start, size_t least_pages) {
  const size_t slice_pages = kSliceBytes / os::page_bytes();
  if (!context_.gauges.read_page_map(start, 64 * slice_pages, page_map_)) return 0;
  uint64_t touched = 0;
  for (size_t slice = 0; slice < 64; ++slice) {
    size_t pages = 0;
    for (size_t page = 0; page < slice_pages; ++page) {
      pages += os::MemoryGauges::is_in_ram(page_map_[slice * slice_pages + page]) ? 1 : 0;
    }
    touched |= uint64_t{pages >= least_pages} << slice;
  }
  return touched;
}

// Slices that were out of RAM, and are now nearly whole, are a reader's trail. It is at one end.
bool ReadAhead::search_word(uintptr_t start, Millis now) {
  const uint64_t out = heap::marks::word(Mark::kOutOfRam, start);
  const uint64_t trail = out & touched_slices(start, max<size_t>(48 * kKiB / os::page_bytes(), 1));
  if (count_bits(trail) < 2) return false;
  for (const size_t index : SetBits{trail}) {
    heap::marks::clear(Mark::kOutOfRam, start + index * kSliceBytes, kSliceBytes);
  }
  const uintptr_t first = start + __builtin_ctzll(trail) * kSliceBytes;
  for (const Stream& stream : streams_) {
    const uintptr_t last = stream.front != 0 ? stream.front : stream.edge;
    if (now - stream.moved_at < kSamePassFor && first > min(stream.origin, last) &&
        first < max(stream.origin, last)) {
      keeps_until_ = now + kSamePassFor;
    }
  }
  for (const bool rises : {true, false}) {
    Stream* spare = streams_;
    for (Stream& stream : streams_) {
      if (stream.moved_at < spare->moved_at) spare = &stream;
    }
    if (spare->front != 0) let_go(*spare, spare->edge, false);
    const uintptr_t end =
        start + (rises ? 63 - __builtin_clzll(trail) : __builtin_ctzll(trail)) * kSliceBytes;
    const auto step = static_cast<intptr_t>(rises ? kSliceBytes : -kSliceBytes);
    *spare = {end, end, step, kFirstWindow, 0, now, end};
    ask(*spare);
  }
  return true;
}

void ReadAhead::follow(Stream& stream, Millis now) {
  uintptr_t reached = stream.front;
  uintptr_t word = 0;
  uint64_t touched = 0;
  for (uintptr_t slice = stream.front; slice != stream.edge;) {
    slice += stream.step;
    if (!heap::marks::has(Mark::kReadAhead, slice)) continue;
    if (word != word_of(slice)) touched = touched_slices(word = word_of(slice), 1);
    if (has_slice(touched, slice)) reached = slice;
  }
  if (reached == stream.front) {
    if (now - stream.moved_at < kGoneAfter) return;
    let_go(stream, stream.edge, false);
    stream.front = 0;
    return;
  }
  // The program is still in the slice that it has reached.
  const size_t asked = stream.asked;
  const bool may_drop =
      (budget_.left_ns() > 0 && now >= keeps_until_) || context_.pressure.is_in_danger();
  let_go(stream, reached - stream.step,
         may_drop && context_.may_act && context_.pressure.shortage().is_short());
  if (stream.asked == asked && now - stream.moved_at >= kGoneAfter) {
    let_go(stream, stream.edge, false);
    stream.front = 0;
    return;
  }
  if (stream.asked == asked) return;
  stream.moved_at = now;
  stream.window = min(stream.window + 2 * (asked - stream.asked), kWidestWindow);
  ask(stream);
}

void ReadAhead::ask(Stream& stream) {
  const size_t window =
      context_.pressure.is_in_danger() ? min<size_t>(stream.window, 32) : stream.window;
  Jobs jobs(disk::Job::kReadAhead);
  uintptr_t slice = stream.edge;
  for (size_t gap = 0; stream.asked < window && gap < kLongestGap; ++gap) {
    slice += stream.step;
    if (heap::marks::has(Mark::kReadAhead, slice)) break;  // another stream's
    if (!heap::marks::has(Mark::kOutOfRam, slice)) continue;
    heap::marks::clear(Mark::kOutOfRam, slice, kSliceBytes);
    heap::marks::set(Mark::kReadAhead, slice, kSliceBytes);
    jobs.add(slice);
    stream.edge = slice;
    ++stream.asked;
    bytes_total_ += kSliceBytes;
    gap = 0;
  }
}

// Hands the slices up to `last` back to whoever ages them.
void ReadAhead::let_go(Stream& stream, uintptr_t last, bool drops) {
  Jobs page_outs(disk::Job::kPageOutInherited);
  Jobs evictions(disk::Job::kEvictPassed);
  if (stream.front != last) service::keeper_event.notify();
  while (stream.front != last) {
    stream.front += stream.step;
    if (!heap::marks::has(Mark::kReadAhead, stream.front)) continue;
    heap::marks::clear(Mark::kReadAhead, stream.front, kSliceBytes);
    stream.asked = excess(stream.asked, 1);
    if (drops && disk::status().ok()) {
      heap::marks::set(Mark::kPassed, stream.front, kSliceBytes);
      (is_shared(stream.front) ? evictions : page_outs).add(stream.front);
    }
    if (GroupRecord* group = group_at(stream.front)) group->revisit_after = 1;
  }
}

uint64_t ReadAhead::cache_bytes() const {
  uint64_t slices = 0;
  for (const Stream& stream : streams_) slices += stream.front != 0 ? stream.asked : 0;
  return slices * kSliceBytes;
}

}  // namespace oakum
