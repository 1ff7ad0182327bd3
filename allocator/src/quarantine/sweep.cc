#include "quarantine/sweep.h"

#include "heap/page_map.h"
#include "heap/pool.h"
#include "heap/small_span.h"
#include "os/memory.h"
#include "os/memory_gauges.h"
#include "quarantine/near_words.h"
#include "scan/slices.h"
#include "scan/words.h"

namespace oakum::scan {
namespace {

constexpr uint16_t kEmptyCover = 0;
constexpr uint16_t kFullCover = 1;

// Slots from here on were never handed out.
size_t slots_in_use(const heap::Span& span) {
  if (span.kind == heap::SpanKind::kWatched) {
    const auto& watched = static_cast<const heap::WatchedSpan&>(span);
    return watched.live != 0 ? watched.bump : 0;
  }
  return span.size_class == heap::kLargeClass ? 1
                                              : static_cast<const heap::SmallSpan&>(span).carved;
}

// Null if its free slots are in lists. Those were zeroed when they left the quarantine.
const uint64_t* free_slots_of(const heap::Span& span) {
  if (span.kind == heap::SpanKind::kWatched) {
    return static_cast<const heap::WatchedSpan&>(span).freed;
  }
  if (span.size_class == heap::kLargeClass) return nullptr;
  const auto& small = static_cast<const heap::SmallSpan&>(span);
  return small.load_remote().state() == heap::SmallSpan::kShelved ? small.free_bits : nullptr;
}

}  // namespace

bool Sweep::prepare(heap::QuarantineBitmap* batch, const Means& means) {
  means_ = means;
  unscanned_ = nullptr;
  window_end_ = fetched_start_ = fetched_end_ = 0;
  has_failed_ = false;
  lowest_leaf_ = NearWords::kLeafMask;
  highest_leaf_ = 0;
  covers_.clear();
  covers_.push_back({});
  covers_.push_back({});
  if (covers_.is_incomplete() || !cover_of_slice_.resize(heap::page_map::kFanOut) ||
      !buffer_.resize(heap::kSliceBytes)) {
    return false;
  }
  __builtin_memset(&covers_[kFullCover], 0xff, sizeof(Cover));
  for (heap::QuarantineBitmap* bitmap = batch; bitmap != nullptr; bitmap = bitmap->next_in_batch) {
    const heap::Span& span = *bitmap->span;
    lowest_leaf_ = min<uint16_t>(lowest_leaf_, span.start >> 32);
    highest_leaf_ = max<uint16_t>(highest_leaf_, (span.end() - 1) >> 32);
    if (span.size_class == heap::kLargeClass) {
      cover(span.start, span.bytes());
      continue;
    }
    for_each_set_run(bitmap->sealed(), span.capacity, [&](size_t first, size_t count) {
      cover(span.start + first * span.slot_bytes, count * span.slot_bytes);
    });
  }
  return true;
}

void Sweep::cover(uintptr_t start, size_t bytes) {
  for (size_t part = 0; bytes != 0; start += part, bytes -= part) {
    const size_t offset = start % heap::kSliceBytes;
    part = min(bytes, heap::kSliceBytes - offset);
    const size_t slice = heap::page_map::index_of(start);
    uint16_t& number = cover_of_slice_[slice];
    if (number == kEmptyCover) {
      covered_slices_.push_back(slice);
      const size_t next = covers_.size();
      if (part != heap::kSliceBytes && next <= UINT16_MAX) covers_.push_back({});
      number = covers_.size() != next ? next : kFullCover;
    }
    assign_bits(covers_[number].words, offset / heap::kMinAlignment, part / heap::kMinAlignment,
                true);
  }
}

void Sweep::tidy() {
  if (covered_slices_.is_incomplete()) {
    cover_of_slice_.release();
  } else {
    for (const uint16_t slice : covered_slices_) cover_of_slice_[slice] = kEmptyCover;
  }
  covered_slices_.clear();
}

OAKUM_NOINLINE void Sweep::add_root(uintptr_t word) {
  const uintptr_t address = word & kAddressMask;
  const heap::Span* span = heap::page_map::span_of(address);
  heap::QuarantineBitmap* bitmap = span != nullptr ? heap::quarantined::of(span) : nullptr;
  if (bitmap == nullptr) return;
  const size_t slot = heap::slot_of(span, address);
  if (slot >= size_t{bitmap->words} * 64 || !test_bit(bitmap->sealed(), slot)) return;
  bitmap->held()[slot / 64] |= uint64_t{1} << (slot % 64);
  if (bitmap->has_unscanned) return;
  bitmap->has_unscanned = true;
  bitmap->next_unscanned = unscanned_;
  unscanned_ = bitmap;
}

// Nearly all of a sweep's time is spent here. It lists the words that lie near the batch, and then
// tests only those, so that no branch depends on whether a word is a pointer.
void Sweep::read_words(uintptr_t start, uintptr_t end) {
  using Word __attribute__((may_alias)) = const uint64_t;
  const uint16_t* numbers = cover_of_slice_.begin();
  const Cover* covers = covers_.begin();
  const auto test = [&](uint64_t word) {
    const uint32_t low = word;
    const uint64_t bits = covers[numbers[low >> 16]].words[(low & 0xffff) >> 10];
    if (OAKUM_UNLIKELY(bits >> (low >> 4) % 64 & 1)) add_root(word);
  };
  const NearWords near(lowest_leaf_, highest_leaf_);
  while (end - start >= NearWords::kLineBytes) {
    const size_t lines = min((end - start) / NearWords::kLineBytes, NearWords::kMostLines);
    NearWords::List list;
    const size_t count = near.list(start, lines, list);
    for (size_t index = 0; index < count; ++index) {
      test(reinterpret_cast<Word*>(start)[list[index]]);
    }
    start += lines * NearWords::kLineBytes;
  }
  for (; start != end; start += 16) {
    __builtin_prefetch(pointer_to(start + 1024));
    test(reinterpret_cast<Word*>(start)[0]);
    test(reinterpret_cast<Word*>(start)[1]);
  }
}

// The kernel is asked about the pages up to `ahead` too.
bool Sweep::is_mapped(uintptr_t page, uintptr_t ahead) {
  const size_t page_bytes = os::page_bytes();
  if (page < window_start_ || page >= window_end_) {
    const size_t pages = min((ahead - page - 1) / page_bytes + 1, kWindowPages);
    window_start_ = page;
    window_end_ = page + pages * page_bytes;
    has_failed_ |= !os::MemoryGauges::read_page_map(means_.page_map, page, pages, window_);
  }
  const uint64_t entry = window_[(page - window_start_) / page_bytes];
  return !has_failed_ && os::MemoryGauges::is_present(entry) && !os::MemoryGauges::is_guard(entry);
}

// A page of the spill file that is read through its mapping looks to be in use, and never spills.
// Any other page that is not mapped is all zeroes.
void Sweep::read_pages(uintptr_t start, uintptr_t end, bool is_in_file) {
  const size_t page_bytes = os::page_bytes();
  const uintptr_t ahead = is_in_file ? ~uintptr_t{0} : end;  // its neighbours come next
  for (uintptr_t stop = 0; start != end && !has_failed_; start = stop) {
    const uintptr_t page = round_down(start, page_bytes);
    stop = min(end, page + page_bytes);
    if (is_mapped(page, ahead)) {
      read_words(start, stop);
      continue;
    }
    if (!is_in_file) continue;
    if (page < fetched_start_ || page >= fetched_end_) {
      fetched_start_ = page;
      fetched_end_ = page + page_bytes;
      while (fetched_end_ % heap::kSliceBytes != 0 && fetched_end_ < end &&
             !is_mapped(fetched_end_, ahead)) {
        fetched_end_ += page_bytes;
      }
      fetched_copy_ = address_of(means_.read_unmapped(page, fetched_end_ - page, buffer_.begin()));
      has_failed_ |= fetched_copy_ == 0;
      if (has_failed_) return;
    }
    read_words(fetched_copy_ + (start - fetched_start_), fetched_copy_ + (stop - fetched_start_));
  }
}

void Sweep::read_objects(const heap::Span& span, size_t first_slot, size_t count) {
  const uintptr_t start = span.start + first_slot * span.slot_bytes;
  const uintptr_t end = start + count * span.slot_bytes;
  const bool is_in_file = span.kind == heap::SpanKind::kWatched &&
                          static_cast<const heap::WatchedSpan&>(span).pool->backing->is_file;
  if (is_in_file || span.size_class == heap::kLargeClass) {
    read_pages(start, end, is_in_file);
  } else {
    read_words(start, end);
  }
}

void Sweep::read_outside_batch(const heap::Span& span) {
  const size_t slots = slots_in_use(span);
  const uint64_t* free_slots = free_slots_of(span);
  heap::QuarantineBitmap* bitmap = heap::quarantined::of(&span);
  heap::SlotSet wanted;
  for (size_t word = 0; word * 64 < slots; ++word) {
    wanted.words[word] = ~((free_slots != nullptr ? free_slots[word] : 0) |
                           (bitmap != nullptr ? bitmap->sealed()[word] : 0));
  }
  for_each_set_run(wanted.words, slots,
                   [&](size_t first, size_t count) { read_objects(span, first, count); });
}

// What a dangling pointer leads to can be followed further, so its own pointers count.
void Sweep::read_held() {
  while (heap::QuarantineBitmap* bitmap = unscanned_) {
    unscanned_ = bitmap->next_unscanned;
    bitmap->has_unscanned = false;
    for (size_t word = 0; word < bitmap->words; ++word) {
      while (const uint64_t pending = bitmap->sealed()[word] & bitmap->held()[word]) {
        bitmap->sealed()[word] &= ~(pending & -pending);
        read_objects(*bitmap->span, word * 64 + __builtin_ctzll(pending), 1);
      }
    }
  }
}

// False if the program has made part of an object unreadable, as for a guard page.
bool Sweep::find_spans(const Mappings& mappings) {
  spans_.clear();
  uintptr_t spans_end = 0;
  for (const Mapping& mapping : mappings) {
    for (uintptr_t at = max(mapping.start, spans_end);
         (at = next_heap_slice(at, mapping.end)) < mapping.end;) {
      const heap::Span* span = span_starting_at(at);
      if (span != nullptr) spans_.push_back(span);
      at = span != nullptr ? spans_end = span->end() : at + heap::kSliceBytes;
    }
    if (mapping.start < spans_end && (!mapping.is_readable || mapping.is_device)) return false;
  }
  return !spans_.is_incomplete();
}

// Through the kernel, since another process may cut the file short, and a signal would be fatal.
void Sweep::read_shared(uintptr_t start, uintptr_t end) {
  for (size_t bytes = 0; start != end && !has_failed_; start += bytes) {
    bytes = min(end - start, buffer_.size());
    has_failed_ = !means_.memory.read_all_at(buffer_.begin(), bytes, start);
    read_words(address_of(buffer_.begin()), address_of(buffer_.begin()) + bytes);
  }
}

void Sweep::read_roots(const Mappings& mappings) {
  const Mapping* mapping = mappings.begin();
  uint64_t bytes = 0;
  auto visit = [&](uintptr_t start, uintptr_t end) {
    while (mapping->end <= start) ++mapping;
    has_failed_ |= (bytes += end - start) > means_.most_root_bytes;
    if (has_failed_) return;
    mapping->is_shared ? read_shared(start, end) : read_words(start, end);
  };
  const bool has_all = for_each_root(mappings, means_.page_map, visit);
  has_failed_ |= !has_all;
}

bool Sweep::run(const Mappings& mappings) {
  if (!find_spans(mappings)) return false;
  read_roots(mappings);
  for (const heap::Span* span : spans_) {
    if (!has_failed_) read_outside_batch(*span);
  }
  read_held();
  return !has_failed_;
}

}  // namespace oakum::scan
