#pragma once

#include "compaction/cold_spans.h"
#include "pause/old_pages.h"
#include "pause/pause.h"

namespace oakum {

// Merges spans of one size class onto one new image. All the slow work is done while the program
// runs: planning, copying, and building each run's new mapping off to the side. A pause only checks
// that nothing has changed and moves the mappings into place, each with one system call, so the
// program's memory is right wherever that is cut off.
//
// It is large, starts out zeroed, and belongs to the keeper, who reviews no record meanwhile.
class MergeBatch {
 public:
  struct Limits {
    size_t image_pages;
    size_t mappings;
    size_t mappings_per_span;
    bool may_use_disk;
  };

  enum class Start : uint8_t { kStarted, kNothingToGain, kOutOfMappings, kNoBacking };
  // Takes ready spans of the same class as `first`, from there on in the list.
  Start start(ColdSpan* first, const Limits& limits);

  Image& image() const { return *image_; }
  size_t span_count() const { return count_; }
  size_t mappings_added() const { return mappings_added_; }
  bool is_done() const { return next_ == count_; }

  struct Step {
    os::pause::Result pause;
    bool pinned;  // pages may be pinned, locked or written from outside, so nothing was done
    bool out_of_mappings;
  };
  // Merges what fits in one pause.
  Step step(const os::MemoryGauges& gauges);

  void finish(Millis now);

 private:
  static constexpr size_t kMaxSpans = 1024;

  struct Entry {
    ColdSpan* cold;
    uint16_t live;    // pages
    uint16_t shared;  // of those, the ones in the image
    uint16_t run_offsets[ColdSpan::kMaxRuns];
    uintptr_t staged[ColdSpan::kMaxRuns];
    // Written in the pause, before and after each move.
    volatile uint8_t moves_begun;
    volatile uint8_t moves_done;
    volatile bool seen;
    policy::PageMask masks[ColdSpan::kMaxPages];
  };

  policy::Occupancy gather(ColdSpan* first, const Limits& limits);
  bool plan(const policy::Occupancy& occupancy);
  void fill_image();
  bool stage(Entry& entry) const;
  void work_in_pause();
  bool bring_up_to_date(Entry& entry) const;
  void replace_pages(Entry& entry);
  void move_into_place(Entry& entry) const;
  void settle(Entry& entry, bool cut_short) const;

  size_t runs() const { return pages_per_slice() / run_pages_; }
  uintptr_t in_image(const Entry& entry, size_t page) const;
  uintptr_t in_staging(const Entry& entry, size_t page) const;

  Image* image_;
  size_t run_pages_;
  size_t mappings_added_;
  size_t count_;
  size_t next_;
  size_t staged_end_;
  size_t spans_per_pause_;
  uint64_t worked_ns_;
  uint64_t overhead_ns_;
  const os::MemoryGauges* gauges_;
  os::OldPages* old_pages_;
  bool pinned_;
  uint8_t copied_[heap::kSliceBytes];  // of the span that is being moved, where objects are live
  uint8_t old_[heap::kSliceBytes];
  policy::ImagePlan plan_;
  Entry entries_[kMaxSpans];
};

}  // namespace oakum
