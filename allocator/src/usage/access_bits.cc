#include "usage/access_bits.h"

#include "os/memory.h"
#include "os/memory_gauges.h"

namespace oakum::os {

bool AccessBits::open() {
  file_ = File::open("/proc/thread-self/smaps", O_RDONLY);
  page_map_ = File::open("/proc/thread-self/pagemap", O_RDONLY);
  return file_.is_open() && page_map_.is_open();
}

void AccessBits::rewind(uintptr_t floor) {
  offset_ = start_ = end_ = passed_bytes_ = 0;
  floor_ = floor;
  unread_ = {};
}

// A read that reaches the end of one mapping's text has the kernel walk the next, which may be
// gigabytes. So the last one is read in sips, and never to its end.
bool AccessBits::take_line(size_t more, View& line) {
  constexpr size_t kLeastTextBytes = 512;
  constexpr size_t kSipBytes = 64;
  constexpr size_t kLongestLine = 1024;
  for (;;) {
    const size_t before = unread_.size();
    line = unread_.take_until('\n');
    if (line.size() != before) return true;
    const size_t held = min(before, kLongestLine);
    __builtin_memmove(buffer_, line.data(), held);
    const size_t wanted = clamp(more * kLeastTextBytes, kSipBytes, sizeof buffer_ - kLongestLine);
    const long count = file_.read_at(buffer_ + held, wanted, offset_);
    if (count <= 0) return false;
    offset_ += count;
    unread_ = {buffer_, held + count};
  }
}

bool AccessBits::take_mapping(size_t more) {
  use_ = {};
  for (View line; take_line(more, line);) {
    if (line[0] < 'A' || line[0] > 'Z') {
      start_ = line.take_number(16);
      end_ = line.after(1).take_number(16);
    } else if (line[0] == 'A' || line[0] == 'R' || line[0] == 'S') {
      const View name = line.take_until(':');
      const size_t bytes = line.take_number() * kKiB;
      if (name == "Rss") use_.own_bytes = bytes;
      if (name == "AnonHugePages" && end_ <= floor_) passed_bytes_ += excess(use_.own_bytes, bytes);
      if (name == "Referenced") use_.accessed_bytes = bytes;
      if (name.starts_with("Shared_")) use_.is_shared |= bytes != 0;
      if (name == "Swap") {
        use_.is_doubtful = bytes != 0;
        return true;
      }
    }
  }
  return false;
}

// The program's own mprotect or madvise may have cut the mapping into several.
MappingUse AccessBits::read(uintptr_t start, uintptr_t end, size_t more) {
  MappingUse sum{};
  for (uintptr_t next = start; next < end; next = end_) {
    bool found = true;
    while (found && end_ <= next) found = take_mapping(more);
    if (!found || start_ != next || end_ > end) return {0, 0, false, true};
    sum.own_bytes += use_.own_bytes;
    sum.accessed_bytes += use_.accessed_bytes;
    sum.is_shared |= use_.is_shared;
    sum.is_doubtful |= use_.is_doubtful;
  }
  return sum;
}

// In pieces, since the program cannot map memory meanwhile. They end where huge pages do, because
// the kernel splits one that is only partly inside.
bool AccessBits::clear(uintptr_t start, size_t bytes) {
  constexpr size_t kPieceBytes = 16 * kMiB;
  for (const uintptr_t end = start + bytes; start < end;) {
    const uintptr_t next = min(round_down(start + kPieceBytes, kPieceBytes), end);
    if (!advise(start, next - start, os::kAdviseCold)) return false;
    start = next;
  }
  return true;
}

// Not by mincore, which seccomp's allow-lists tend to leave out.
bool AccessBits::find_touched_pages(uintptr_t start, size_t bytes, TouchedPages& touched) const {
  constexpr size_t kPagesAtOnce = 512;
  const size_t page = page_bytes();
  touched = {};
  for (size_t offset = 0; offset < bytes; offset += kPagesAtOnce * page) {
    const size_t count = min(kPagesAtOnce, round_up(bytes - offset, page) / page);
    uint64_t entries[kPagesAtOnce] = {};
    if (!MemoryGauges::read_page_map(page_map_, start + offset, count, entries)) return false;
    for (size_t index = 0; index < count; ++index) {
      if (!MemoryGauges::is_present(entries[index])) continue;
      if (touched.bytes == 0) touched.start = offset + index * page;
      touched.end = offset + (index + 1) * page;
      touched.bytes += page;
    }
  }
  return true;
}

}  // namespace oakum::os
