#include "scan/roots.h"

#include <algorithm>

#include "os/memory.h"
#include "os/memory_gauges.h"
#include "scan/slices.h"
#include "spill/arena.h"

namespace oakum::scan {
namespace {

using os::own_memory::Range;

constexpr size_t kPagesAtOnce = 1024;

// `ask(start, pages, answers)` fills in an answer for each page, and `is_wanted` judges one.
template <typename Answer, typename Ask, typename IsWanted>
bool for_each_run(uintptr_t start, uintptr_t end, Ask ask, IsWanted is_wanted, RangeVisitor visit) {
  const size_t page_bytes = os::page_bytes();
  Answer answers[kPagesAtOnce] = {};
  uintptr_t run_start = start;
  for (uintptr_t page = round_down(start, page_bytes); page < end;) {
    const size_t pages = min(round_up(end - page, page_bytes) / page_bytes, kPagesAtOnce);
    if (!ask(page, pages, answers)) return false;
    for (size_t index = 0; index < pages; ++index, page += page_bytes) {
      if (is_wanted(answers[index])) continue;
      if (run_start < page) visit(run_start, page);
      run_start = page + page_bytes;
    }
  }
  if (run_start < end) visit(run_start, end);
  return true;
}

bool for_each_resident(uintptr_t start, uintptr_t end, RangeVisitor visit) {
  const auto ask = [](uintptr_t page, size_t pages, uint8_t* answers) {
    return os::call(SYS_mincore, page, pages * os::page_bytes(), answers) == 0;
  };
  return for_each_run<uint8_t>(
      start, end, ask, [](uint8_t answer) { return (answer & 1) != 0; }, visit);
}

bool is_in_range(uintptr_t address) {
  return std::ranges::any_of(arena::used_ranges(), [=](const arena::SpillRange& range) {
    return range.state.get() != arena::SpillRange::kUnused && address - range.start < range.mapped;
  });
}

// Takes ranges in rising order, and passes on the pages in them that are roots.
class RootFinder {
 public:
  RootFinder(const os::File& page_map, RangeVisitor visit) : page_map_(page_map), visit_(visit) {
    // With room for the entry that the list itself adds.
    is_complete_ = own_.resize(os::own_memory::count() + 1);
    for (size_t index = 0; index < own_.size(); ++index) own_[index] = os::own_memory::range(index);
    std::sort(own_.begin(), own_.end(), [](Range a, Range b) { return a.start < b.start; });
  }
  ~RootFinder() { own_.release(); }
  RootFinder(const RootFinder&) = delete;
  RootFinder& operator=(const RootFinder&) = delete;

  bool is_complete() const { return is_complete_; }

  void take(const Mapping& mapping) {
    // What the program maps over an object of its own is read whatever the heap makes of it.
    if (mapping.is_shared && !is_in_range(mapping.start)) {
      take_unless_own(mapping, mapping.start, mapping.end);
    }
    for (uintptr_t at = max(mapping.start, heap_until_); at < mapping.end; at = heap_until_) {
      const uintptr_t slice = next_heap_slice(at, mapping.end);
      if (!mapping.is_shared && mapping.was_written) take_unless_own(mapping, at, slice);
      if (slice == mapping.end) return;
      const heap::Span* span = span_starting_at(slice);
      heap_until_ = max(slice + heap::kSliceBytes, span != nullptr ? span->end() : 0);
    }
  }

 private:
  void take_unless_own(const Mapping& mapping, uintptr_t start, uintptr_t end) {
    if (mapping.is_device || mapping.is_droppable) return;
    for (; next_own_ < own_.size() && own_[next_own_].start < end; ++next_own_) {
      const Range own = own_[next_own_];
      if (start < own.start) take_pages(mapping, start, own.start);
      start = max(start, own.end);
      if (own.end > end) return;
    }
    if (start < end) take_pages(mapping, start, end);
  }

  void take_pages(const Mapping& mapping, uintptr_t start, uintptr_t end) {
    auto read = [&](uintptr_t from, uintptr_t to) {
      is_complete_ &= mapping.is_readable;
      if (mapping.is_readable) visit_(from, to);
    };
    const bool was_told = mapping.is_shared
                              ? !mapping.has_swapped && for_each_resident(start, end, read)
                              : for_each_written(page_map_, start, end, read);
    is_complete_ &= was_told;
  }

  const os::File& page_map_;
  const RangeVisitor visit_;
  Array<Range> own_;
  size_t next_own_ = 0;
  uintptr_t heap_until_ = 0;
  bool is_complete_;
};

}  // namespace

bool for_each_written(const os::File& page_map, uintptr_t start, uintptr_t end,
                      RangeVisitor visit) {
  const auto ask = [&](uintptr_t page, size_t pages, uint64_t* entries) {
    return os::MemoryGauges::read_page_map(page_map, page, pages, entries);
  };
  const auto is_written = [](uint64_t entry) {
    return os::MemoryGauges::is_anonymous(entry) && !os::MemoryGauges::is_guard(entry);
  };
  return for_each_run<uint64_t>(start, end, ask, is_written, visit);
}

bool for_each_root(const Mappings& mappings, const os::File& page_map, RangeVisitor visit) {
  RootFinder finder(page_map, visit);
  for (const Mapping& mapping : mappings) finder.take(mapping);
  return finder.is_complete();
}

}  // namespace oakum::scan
