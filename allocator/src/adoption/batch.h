#pragma once

#include "adoption/zones.h"
#include "os/memory_gauges.h"
#include "pause/old_pages.h"
#include "pause/pause.h"
#include "spill/disk.h"

namespace oakum::adoption {

// Moves some slices' pages to the spill file. The disk thread copies them while the program runs,
// and waits until the disk has them. A pause then compares each page with its copy, and switches it
// over with one system call, so the program's memory is right wherever that is cut off.
//
// It is large, starts out zeroed, and belongs to the keeper, who changes no record meanwhile.
class Batch {
 public:
  static constexpr size_t kMaxSlices = 64;

  bool is_empty() const { return count_ == 0; }
  bool is_full() const { return count_ == kMaxSlices; }

  // `pages` are its anonymous ones. `in_place` writes just those, over their old copies, and
  // also unmaps the pages that were only read, so that they go on trial again.
  void add(uintptr_t start, Slice& record, policy::adoption::Pages pages, bool in_place);
  // False if the disk thread has no room for it.
  bool store();
  bool is_stored() const { return disk::is_done(ticket_); }
  // Why some of it was not, if so.
  os::SpillStatus refusal() const { return refusal_; }
  // How long the disk took to bring one page back; 0 if that was not tried.
  uint64_t read_ns() const { return read_ns_; }

  struct Step {
    os::pause::Result pause;
    size_t pages;
    size_t leaving_pages;   // besides, that were in the cache already
    size_t mappings_added;  // at most
    bool is_pinned;
    bool is_out_of_mappings;
  };
  // Switches over what fits in one pause.
  Step step(const os::MemoryGauges& gauges, uint64_t work_ns);
  bool is_done() const { return next_ == count_; }

  // The slices may have moved, so no more are switched.
  void cancel() { next_ = count_; }
  // Once it is stored: gives up the rest.
  void finish();

 private:
  struct Entry {
    // The last three are written in the pause.
    enum Stage : uint8_t { kRefused, kAdded, kStored, kBusy, kSwitching, kSwitched };

    uintptr_t start;
    Slice* record;
    uintptr_t staged;
    Place place;
    policy::adoption::Pages pages;
    policy::adoption::Pages written;  // since they were copied
    policy::adoption::Pages read;
    bool in_place;
    bool has_space;
    volatile Stage stage;

    uint64_t file_offset() const { return places::file_offset(place); }
    // A page that it lacks has to read as zeroes, and an encrypted file's holes do not.
    policy::adoption::Pages copied() const { return in_place ? pages : 0xffff; }
  };

  size_t end_of_run(size_t first) const;
  void write_out();
  bool copy(const Entry& entry, uint8_t* draft) const;
  void time_a_read();
  size_t stage_runs();
  void work_in_pause();
  bool switch_over(Entry& entry, uint8_t* draft);
  policy::adoption::Pages read_pages_of(uintptr_t slice) const;
  void return_page_table(uintptr_t slice) const;
  void settle(Entry& entry, bool was_cut_short, Step& step) const;

  uint8_t drafts_[kMaxSlices][heap::kSliceBytes];  // what the file holds
  Entry entries_[kMaxSlices];
  size_t count_;
  size_t next_;
  size_t staged_end_;
  volatile size_t reached_;
  disk::Ticket ticket_;
  os::SpillStatus refusal_;
  uint64_t read_ns_;
  Millis timed_at_;

  const os::MemoryGauges* gauges_;
  os::OldPages* old_pages_;
  uint64_t work_ns_;
  bool is_pinned_;
  uint8_t old_[heap::kSliceBytes];
};

}  // namespace oakum::adoption
