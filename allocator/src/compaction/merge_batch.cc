#include "compaction/merge_batch.h"

#include <span>

#include "os/remap.h"
#include "os/remote_writes.h"
#include "service/service.h"

namespace oakum {
namespace {

// Stopping and resuming the threads comes on top. Where that alone takes longer, as with many busy
// threads, the work may take as long again, or most of the time paused would be spent on nothing.
constexpr uint64_t kUsualWorkNs = 800'000;
constexpr uint64_t kLongestWorkNs = 8'000'000;
constexpr size_t kSpansInFirstPause = 16;

uintptr_t page_of(const ColdSpan& cold, size_t page) {
  return cold.start + page * os::page_bytes();
}

// Outside a pause the program may be writing, which the comparison in the pause then finds.
void copy_live(uintptr_t to, uintptr_t from, const policy::PageMask& mask) {
  for_each_stretch(mask, [=](size_t offset, size_t bytes) {
    __builtin_memcpy(pointer_to(to + offset), pointer_to(from + offset), bytes);
  });
}

bool same_live(uintptr_t one, uintptr_t other, const policy::PageMask& mask) {
  uint64_t difference = 0;
  for_each_stretch(mask, [&](size_t offset, size_t bytes) {
    for (const size_t end = offset + bytes; offset < end; offset += sizeof(uint64_t)) {
      difference |= *pointer_to<uint64_t>(one + offset) ^ *pointer_to<uint64_t>(other + offset);
    }
  });
  return difference == 0;
}

// The lock keeps the span from being destroyed and unmapped. False if it is no longer at rest.
template <typename Read>
bool while_resting(const ColdSpan& cold, Read read) {
  os::Lock* lock = cold.lock();
  if (lock == nullptr) return false;
  const os::Guard guard(*lock);
  LiveSlots slots{};
  if (!cold.read_slots(slots)) return false;
  read(slots);
  return true;
}

bool must_wait_for_disk(const ColdSpan& cold) {
  if (cold.shared == 0 || !cold.image->on_disk) return false;
  uint8_t resident[ColdSpan::kMaxPages] = {};
  os::call(SYS_mincore, cold.start, heap::kSliceBytes, resident);
  for (size_t page = 0; page < pages_per_slice(); ++page) {
    if (has_page(cold.shared, page) && (resident[page] & 1) == 0) return true;
  }
  return false;
}

// A first merge may also cut a plain mapping in two.
size_t mappings_to_merge(const ColdSpan& cold, size_t runs) {
  return cold.image != nullptr ? excess(runs, cold.runs()) : runs + 1;
}

}  // namespace

MergeBatch::Start MergeBatch::start(ColdSpan* first, const Limits& limits) {
  image_ = nullptr;
  count_ = next_ = mappings_added_ = 0;
  spans_per_pause_ = max(spans_per_pause_, kSpansInFirstPause);
  const policy::Occupancy occupancy = gather(first, limits);
  size_t affordable = 0;
  for (; affordable < count_; ++affordable) {
    const size_t needed = mappings_to_merge(*entries_[affordable].cold, runs());
    if (mappings_added_ + needed > limits.mappings) break;
    mappings_added_ += needed;
  }
  const Start if_in_vain = affordable < count_ ? Start::kOutOfMappings : Start::kNothingToGain;
  count_ = affordable;
  if (count_ == 0 || !plan(occupancy)) return if_in_vain;
  image_ = images::create(plan_.pages(), limits.may_use_disk);
  if (image_ == nullptr) return Start::kNoBacking;
  fill_image();
  images::store(*image_);
  return Start::kStarted;
}

policy::Occupancy MergeBatch::gather(ColdSpan* first, const Limits& limits) {
  policy::Occupancy all{};
  for (ColdSpan* cold = first; cold != nullptr && count_ < kMaxSpans; cold = cold->next) {
    if (cold->stage != ColdSpan::kReady || cold->size_class != first->size_class) continue;
    cold->stage = ColdSpan::kHashed;  // so that it is looked at again, whatever comes of this
    Entry& entry = entries_[count_];
    entry.cold = cold;
    const auto describe = [&](const LiveSlots& slots) {
      entry.live = slots.pages();
      all.add(slots.describe(entry.masks));
    };
    if (must_wait_for_disk(*cold) || !while_resting(*cold, describe)) continue;
    ++count_;
    run_pages_ = policy::run_pages_for(all, pages_per_slice(), limits.mappings_per_span);
    if (policy::image_pages_for(all, run_pages_, pages_per_slice()) >= limits.image_pages) break;
  }
  return all;
}

// False unless it saves an eighth of the pages that the spans have to themselves.
bool MergeBatch::plan(const policy::Occupancy& occupancy) {
  plan_.begin(policy::image_pages_for(occupancy, run_pages_, pages_per_slice()));
  size_t pages_before = 0;
  size_t copies = 0;
  for (Entry& entry : std::span(entries_, count_)) {
    entry.shared = 0;
    for (size_t run = 0; run < runs(); ++run) {
      policy::PageMask quiet[ColdSpan::kMaxPages];
      for (size_t page = 0; page < run_pages_; ++page) {
        const size_t in_span = run * run_pages_ + page;
        quiet[page] =
            has_page(entry.cold->hot, in_span) ? policy::PageMask{} : entry.masks[in_span];
      }
      const policy::ImagePlan::Fit fit = plan_.place(quiet, run_pages_);
      entry.run_offsets[run] = fit.offset;
      entry.shared |= fit.shared << (run * run_pages_);
    }
    // A share of the old image is given back too, but only once its other readers have gone.
    const ColdSpan& cold = *entry.cold;
    pages_before += size_of(entry.live & ~cold.shared) + size_of(entry.live & cold.shared) / 4;
    copies += size_of(entry.live & ~entry.shared);
  }
  return 8 * (plan_.used_pages() + copies) <= 7 * pages_before;
}

uintptr_t MergeBatch::in_image(const Entry& entry, size_t page) const {
  return image_->contents() +
         (entry.run_offsets[page / run_pages_] + page % run_pages_) * os::page_bytes();
}

uintptr_t MergeBatch::in_staging(const Entry& entry, size_t page) const {
  return entry.staged[page / run_pages_] + page % run_pages_ * os::page_bytes();
}

void MergeBatch::fill_image() {
  for (const Entry& entry : std::span(entries_, count_)) {
    while_resting(*entry.cold, [&](const LiveSlots&) {
      for (const size_t page : SetBits{entry.shared}) {
        copy_live(in_image(entry, page), page_of(*entry.cold, page), entry.masks[page]);
      }
    });
  }
}

// Also takes the faults for the pages that need a copy of their own.
bool MergeBatch::stage(Entry& entry) const {
  entry.moves_begun = 0;
  entry.moves_done = 0;
  entry.seen = false;
  bool mapped = true;
  for (size_t run = 0; run < runs(); ++run) {
    entry.staged[run] = images::map(*image_, entry.run_offsets[run], run_pages_);
    mapped &= entry.staged[run] != 0;
  }
  for (size_t page = 0; mapped && page < pages_per_slice(); ++page) {
    if (!has_page(entry.live & ~entry.shared, page)) continue;
    *pointer_to<volatile char>(in_staging(entry, page)) = 0;
  }
  return mapped;
}

MergeBatch::Step MergeBatch::step(const os::MemoryGauges& gauges) {
  const auto turn = os::MemoryTurn::to_remap();
  if (turn.was_refused())
    return {{os::pause::Outcome::kUnsafe, "another process may write", 0}, true, false};
  const size_t wanted_end = min(count_, next_ + spans_per_pause_);
  for (staged_end_ = next_; staged_end_ < wanted_end; ++staged_end_) {
    if (stage(entries_[staged_end_])) continue;
    settle(entries_[staged_end_], false);
    break;
  }
  if (staged_end_ == next_) return {{}, false, true};

  os::OldPages old_pages;
  old_pages_ = &old_pages;
  gauges_ = &gauges;
  pinned_ = false;
  const auto pause = os::pause::run([this] { work_in_pause(); }, service::worker_thread.id());

  if (pause.outcome == os::pause::Outcome::kDone) {
    // It rises slowly, so that one slow stop does not lengthen the next pause.
    const uint64_t overhead_ns = excess(pause.stood_still_ns, worked_ns_);
    overhead_ns_ = min(overhead_ns, 2 * max(overhead_ns_, kUsualWorkNs / 2));
  }

  const size_t first = next_;
  for (size_t index = first; index < staged_end_; ++index) {
    settle(entries_[index], pause.outcome == os::pause::Outcome::kCutShort);
    if (entries_[index].seen) next_ = index + 1;
  }
  // What is staged in vain has to be staged again, but one pause that lost the CPU says little.
  if (next_ != first && next_ != count_) {
    const size_t done = next_ - first;
    spans_per_pause_ = max(done + done / 2 + 1, spans_per_pause_ / 4 * 3);
  }
  return {pause, pinned_, false};
}

// The other threads may be anywhere, so this takes no lock.
void MergeBatch::work_in_pause() {
  const uint64_t began_ns = os::clock_ns(CLOCK_MONOTONIC);
  pinned_ = service::memory_may_be_pinned.get() || gauges_->has_locked_or_pinned_pages();
  for (size_t index = next_; !pinned_ && index < staged_end_; ++index) {
    Entry& entry = entries_[index];
    entry.seen = true;
    if (bring_up_to_date(entry)) replace_pages(entry);
    pinned_ = os::OldPages::has_unruly_writer.get();
    worked_ns_ = os::clock_ns(CLOCK_MONOTONIC) - began_ns;
    if (worked_ns_ >= clamp(overhead_ns_, kUsualWorkNs, kLongestWorkNs)) break;
  }
}

// Makes the staged mappings read as the span does, wherever an object is live.
bool MergeBatch::bring_up_to_date(Entry& entry) const {
  const ColdSpan& cold = *entry.cold;
  LiveSlots slots{};
  if (!cold.read_slots(slots) || cold.is_left_alone()) return false;
  // A shelved span only ever loses objects, but a watched one may have gained some.
  if (cold.watched) {
    policy::PageMask masks[ColdSpan::kMaxPages];
    slots.describe(masks);
    for (size_t page = 0; page < pages_per_slice(); ++page) {
      if (!entry.masks[page].contains(masks[page])) return false;
    }
  }
  uint16_t written = 0;
  for (const size_t page : SetBits{entry.shared}) {
    if (!same_live(in_image(entry, page), page_of(cold, page), entry.masks[page])) {
      written |= 1U << page;
    }
  }
  if (2 * size_of(written) >= size_of(entry.shared)) return false;
  entry.shared &= ~written;
  for (const size_t page : SetBits{entry.live & ~PageSet{entry.shared}}) {
    copy_live(in_staging(entry, page), page_of(cold, page), entry.masks[page]);
  }
  return true;
}

void MergeBatch::replace_pages(Entry& entry) {
  const ColdSpan& cold = *entry.cold;
  const size_t page_bytes = os::page_bytes();
  for (size_t page = 0; page < pages_per_slice(); ++page) {
    const uintptr_t source =
        has_page(entry.shared, page) ? in_image(entry, page) : in_staging(entry, page);
    copy_live(address_of(copied_ + page * page_bytes), source, entry.masks[page]);
  }
  old_pages_->hold(cold.start, entry.live);
  move_into_place(entry);
  old_pages_->let_go(old_, [&](size_t page, const uint8_t* old) {
    for_each_stretch(entry.masks[page], [&](size_t offset, size_t bytes) {
      os::OldPages::carry_over(old + offset, copied_ + page * page_bytes + offset,
                               pointer_to<uint8_t>(page_of(cold, page) + offset), bytes);
    });
  });
}

void MergeBatch::move_into_place(Entry& entry) const {
  const size_t bytes = run_pages_ * os::page_bytes();
  for (size_t run = 0; run < runs(); ++run) {
    entry.moves_begun = run + 1;
    entry.cold->maps_a_file.store(true);
    if (!os::move_over(entry.staged[run], entry.cold->start + run * bytes, bytes)) return;
    entry.moves_done = run + 1;
  }
}

// The address of a mapping that has moved, or may have, can already be someone else's.
void MergeBatch::settle(Entry& entry, bool cut_short) const {
  for (size_t run = cut_short ? entry.moves_begun : entry.moves_done; run < runs(); ++run) {
    if (entry.staged[run] != 0) os::unmap(entry.staged[run], run_pages_ * os::page_bytes());
  }
  if (entry.moves_begun == 0) return;
  cold_spans::record_merge(
      *entry.cold, {.image = image_,
                    .shared = entry.shared,
                    .run_pages = static_cast<uint8_t>(run_pages_),
                    .copied_pages = static_cast<uint8_t>(size_of(entry.live & ~entry.shared)),
                    .complete = entry.moves_done == runs(),
                    .run_offsets = entry.run_offsets});
}

void MergeBatch::finish(Millis now) {
  if (image_ != nullptr) images::finish(*image_, now);
  image_ = nullptr;
}

}  // namespace oakum
