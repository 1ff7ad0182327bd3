#include "adoption/batch.h"

#include <algorithm>
#include <span>

#include "heap/marks.h"
#include "os/remap.h"
#include "os/remote_writes.h"
#include "service/service.h"
#include "spill/page_traits.h"

namespace oakum::adoption {
namespace {

using heap::kSliceBytes;
using heap::Mark;
using policy::adoption::Pages;

// Pauses exist only where pages have this size.
constexpr size_t kPageBytes = os::kSmallestPageBytes;
constexpr size_t kSlicePages = kSliceBytes / kPageBytes;
constexpr size_t kPageTableBytes = 2 * kMiB;
constexpr Millis kTimeReadEvery = kSecond;

bool may_be_replaced(uintptr_t slice) {
  return heap::marks::has(Mark::kLive, slice) && !heap::marks::has(Mark::kLeftAlone, slice);
}

}  // namespace

void Batch::add(uintptr_t start, Slice& record, Pages pages, bool in_place) {
  const Place place = in_place ? record.place : places::take(start);
  if (place == 0) return;
  entries_[count_++] = {start, &record, 0, place, pages, 0, 0, in_place, false, Entry::kAdded};
}

// Of entries that follow one another in memory and in the file, and are new there.
size_t Batch::end_of_run(size_t first) const {
  size_t end = first + 1;
  while (end < count_ && !entries_[first].in_place && !entries_[end].in_place &&
         entries_[end].place == entries_[end - 1].place + 1 &&
         entries_[end].start == entries_[end - 1].start + kSliceBytes) {
    ++end;
  }
  return end;
}

bool Batch::store() {
  if (disk::queue_room() == 0) return false;
  // A relative that is forked from now on has those pages as anonymous ones too.
  places::look_for_relatives();
  for (Entry& entry : std::span(entries_, count_)) {
    if (entry.in_place) entry.has_space = places::may_rewrite(entry.place);
  }
  ticket_ = disk::queue({.kind = disk::Job::kTask,
                         .address = address_of(this),
                         .file_offset = 0,
                         .bytes = count_ * kSliceBytes,
                         .task = [](uintptr_t batch) { pointer_to<Batch>(batch)->write_out(); }});
  disk::submit();
  return true;
}

// The kernel does the reading, since the program may free the slice meanwhile.
bool Batch::copy(const Entry& entry, uint8_t* draft) const {
  bool is_whole = may_be_replaced(entry.start);
  for_each_run(entry.copied(), [&](size_t offset, size_t bytes) {
    is_whole =
        is_whole &&
        disk::file().write_pages(entry.file_offset() + offset, entry.start + offset, bytes) &&
        disk::file().read(entry.file_offset() + offset, draft + offset, bytes);
  });
  return is_whole;
}

// On the disk thread.
void Batch::write_out() {
  refusal_ = {};
  read_ns_ = 0;
  for (size_t first = 0, end = 0; first < count_; first = end) {
    end = end_of_run(first);
    const size_t bytes = (end - first) * kSliceBytes;
    if (!entries_[first].in_place) {
      const os::SpillStatus taken = disk::take_space(entries_[first].file_offset(), bytes);
      if (!taken.ok()) refusal_ = taken;
      for (size_t index = first; index < end; ++index) entries_[index].has_space = taken.ok();
      // This splits a huge page that reaches further, or none of it would be freed.
      os::advise(entries_[first].start, bytes, os::kAdviseCold);
    }
    for (size_t index = first; index < end; ++index) {
      Entry& entry = entries_[index];
      entry.stage =
          entry.has_space && copy(entry, drafts_[index]) ? Entry::kStored : Entry::kRefused;
    }
    disk::file().start_write_back(entries_[first].file_offset(), bytes);
  }
  for (size_t first = 0, end = 0; first < count_; first = end) {
    end = end_of_run(first);
    if (disk::wait_until_written(entries_[first].file_offset(), (end - first) * kSliceBytes))
      continue;
    refusal_ = disk::status();
    for (size_t index = first; index < end; ++index) entries_[index].stage = Entry::kRefused;
  }
  if (os::monotonic_ms() >= timed_at_ + kTimeReadEvery) time_a_read();
}

// The program's own faults cannot be timed from inside it, so one like them is.
void Batch::time_a_read() {
  const Entry& entry = entries_[0];
  if (entry.stage != Entry::kStored || entry.in_place) return;
  timed_at_ = os::monotonic_ms();
  read_ns_ = disk::file().time_read(entry.file_offset(), old_, kSliceBytes);
}

// Returns how many runs it has mapped off to the side.
size_t Batch::stage_runs() {
  size_t runs = 0;
  for (staged_end_ = next_; staged_end_ < count_;) {
    const size_t first = staged_end_;
    const size_t end = end_of_run(first);
    if (!entries_[first].in_place) {
      const uintptr_t staged =
          disk::file().map_private(entries_[first].file_offset(), (end - first) * kSliceBytes);
      if (staged == 0) break;
      ++runs;
      for (size_t index = first; index < end; ++index) {
        entries_[index].staged = staged + (index - first) * kSliceBytes;
        if (!heap::marks::has(Mark::kAdopted, entries_[index].start)) {
          page_traits::forget(entries_[index].start, kSliceBytes);
        }
      }
    }
    staged_end_ = end;
  }
  return runs;
}

Batch::Step Batch::step(const os::MemoryGauges& gauges, uint64_t work_ns) {
  Step step{};
  const auto turn = os::MemoryTurn::to_remap();
  if (turn.was_refused()) {
    step.pause = {os::pause::Outcome::kUnsafe, "another process may write", 0};
    return step;
  }
  step.mappings_added = 2 * stage_runs();
  step.is_out_of_mappings = staged_end_ == next_;
  if (step.is_out_of_mappings) return step;

  os::OldPages old_pages;
  old_pages_ = &old_pages;
  gauges_ = &gauges;
  work_ns_ = work_ns;
  is_pinned_ = false;
  reached_ = next_;
  step.pause = os::pause::run([this] { work_in_pause(); }, service::worker_thread.id());
  step.is_pinned = is_pinned_;
  for (size_t index = next_; index < staged_end_; ++index) {
    settle(entries_[index], step.pause.outcome == os::pause::Outcome::kCutShort, step);
  }
  if (reached_ == next_) step.mappings_added = 0;
  next_ = reached_;
  return step;
}

// The other threads may be anywhere, so this takes no lock. None is in the middle of a direct read:
// it could not have stopped there.
void Batch::work_in_pause() {
  const uint64_t ends_ns = os::clock_ns(CLOCK_MONOTONIC) + work_ns_;
  is_pinned_ = service::memory_may_stay_pinned.get() || service::memory_is_locked.get() ||
               gauges_->has_pinned_pages();
  for (size_t index = next_; !is_pinned_ && index < staged_end_; ++index) {
    Entry& entry = entries_[index];
    reached_ = index + 1;
    if (entry.stage == Entry::kStored && switch_over(entry, drafts_[index])) {
      return_page_table(entry.start);
    }
    is_pinned_ = os::OldPages::has_unruly_writer.get();
    if (os::clock_ns(CLOCK_MONOTONIC) >= ends_ns) break;
  }
}

bool Batch::switch_over(Entry& entry, uint8_t* draft) {
  const bool was_adopted = heap::marks::has(Mark::kAdopted, entry.start);
  if (!may_be_replaced(entry.start) || (entry.in_place && !was_adopted)) return false;
  for (const size_t page : SetBits{entry.copied()}) {
    const size_t offset = page * kPageBytes;
    if (__builtin_memcmp(draft + offset, pointer_to(entry.start + offset), kPageBytes) != 0) {
      entry.written |= 1U << page;
    }
  }
  if (2 * count_bits(entry.written) > count_bits(entry.pages)) {
    entry.stage = Entry::kBusy;
    return false;
  }
  if (!entry.in_place) {
    for_each_run(entry.written, [&](size_t offset, size_t bytes) {
      __builtin_memcpy(draft + offset, pointer_to(entry.start + offset), bytes);
      __builtin_memcpy(pointer_to(entry.staged + offset), draft + offset, bytes);
    });
  }
  const Pages replaced = entry.in_place ? entry.pages & ~entry.written : entry.copied();
  old_pages_->hold(entry.start, replaced);
  entry.stage = Entry::kSwitching;
  if (entry.in_place) {
    entry.read = read_pages_of(entry.start);
    for_each_run(replaced | entry.read, [&](size_t offset, size_t bytes) {
      os::advise(entry.start + offset, bytes, MADV_DONTNEED);
    });
  } else {
    heap::marks::set(Mark::kAdopted, entry.start, kSliceBytes);
  }
  const bool is_switched = entry.in_place || os::move_over(entry.staged, entry.start, kSliceBytes);
  entry.stage = is_switched ? Entry::kSwitched : Entry::kRefused;
  if (!is_switched && !was_adopted) heap::marks::clear(Mark::kAdopted, entry.start, kSliceBytes);
  old_pages_->let_go(old_, [&](size_t page, const uint8_t* old) {
    os::OldPages::carry_over(old, draft + page * kPageBytes,
                             pointer_to<uint8_t>(entry.start + page * kPageBytes), kPageBytes);
  });
  return is_switched;
}

Pages Batch::read_pages_of(uintptr_t slice) const {
  uint64_t entries[kSlicePages] = {};
  Pages pages = 0;
  const bool is_known = gauges_->read_page_map(slice, kSlicePages, entries);
  for (size_t page = 0; is_known && page < kSlicePages; ++page) {
    const uint64_t entry = entries[page];
    pages |= os::MemoryGauges::is_in_ram(entry) && !os::MemoryGauges::is_anonymous(entry)
                 ? 1U << page
                 : 0;
  }
  return pages;
}

// Recent kernels free a page table when all that it maps is discarded in one call.
void Batch::return_page_table(uintptr_t slice) const {
  constexpr size_t kSlices = kPageTableBytes / kSliceBytes;
  const uintptr_t start = round_down(slice, kPageTableBytes);
  const size_t shift = heap::page_map::index_of(start) % 64;
  const uint64_t adopted =
      heap::marks::word(Mark::kAdopted, start) & ~heap::marks::word(Mark::kLeftAlone, start);
  uint64_t entries[kSlices * kSlicePages];
  if (static_cast<uint32_t>(adopted >> shift) == ~0U &&
      gauges_->read_page_map(start, kSlices * kSlicePages, entries) &&
      std::none_of(entries, entries + kSlices * kSlicePages, os::MemoryGauges::is_present)) {
    os::advise(start, kPageTableBytes, MADV_DONTNEED);
  }
}

// The address of a mapping that has moved, or may have, can already be someone else's.
void Batch::settle(Entry& entry, bool was_cut_short, Step& step) const {
  const bool is_in_doubt = was_cut_short && entry.stage == Entry::kSwitching;
  const bool is_switched = is_in_doubt || entry.stage == Entry::kSwitched;
  if (entry.staged != 0 && !is_switched) os::unmap(entry.staged, kSliceBytes);
  entry.staged = 0;
  Slice& record = *entry.record;
  const auto now = static_cast<uint32_t>(os::monotonic_ms());
  if (entry.stage == Entry::kBusy) policy::adoption::note_busy(record.history, now);
  if (!is_switched) return;
  if (!entry.in_place) {
    // In doubt, the old place is kept for good.
    if (record.place != 0 && !is_in_doubt) places::release(record.place);
    record.place = entry.place;
    if (is_in_doubt) heap::marks::set(Mark::kLeftAlone, entry.start, kSliceBytes);
    record.is_in_doubt = is_in_doubt;
    record.history.mapped = 0;
    entry.place = 0;
  }
  record.held |= entry.pages;
  record.history.own |= entry.written;
  policy::adoption::begin(record.history, policy::adoption::Action::kAdopt,
                          (entry.pages & ~entry.written) | entry.read, now);
  step.leaving_pages += count_bits(entry.read);
  step.pages += count_bits(entry.pages & ~entry.written);
}

void Batch::finish() {
  for (const Entry& entry : std::span(entries_, count_)) {
    if (entry.place == 0 || entry.stage == Entry::kSwitched) continue;
    if (!entry.in_place) {
      (entry.has_space ? places::release : places::put_back)(entry.place);
    } else if (disk::queue_room() != 0) {
      disk::queue({disk::Job::kEvict, entry.start, entry.file_offset(), kSliceBytes});
    }
  }
  count_ = next_ = 0;
}

}  // namespace oakum::adoption
