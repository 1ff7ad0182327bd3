#pragma once

#include "service/cpu_budget.h"
#include "service/feature.h"

namespace oakum {

// Spilled memory comes back a page at a time, so that one hot page keeps no other in RAM. This
// notices a program that goes through it in order, in either direction, reads ahead of it, and
// drops what it has passed. It belongs to the keeper.
class ReadAhead {
 public:
  explicit ReadAhead(const Context& context);

  // Returns how soon it wants the next call.
  Millis run();
  uint64_t cache_bytes() const;
  uint64_t bytes_total() const { return bytes_total_; }

 private:
  struct Stream {
    uintptr_t front;  // the last slice that the program was seen in; 0 for no stream
    uintptr_t edge;   // the last that was asked for
    intptr_t step;    // a slice, up or down
    size_t window;    // in slices
    size_t asked;     // slices that are marked
    Millis moved_at;
    uintptr_t origin;
  };

  static constexpr size_t kMostPages = 1024;

  bool search(Millis now);
  bool search_word(uintptr_t start, Millis now);
  uint64_t touched_slices(uintptr_t start, size_t least_pages);
  void follow(Stream& stream, Millis now);
  void ask(Stream& stream);
  void let_go(Stream& stream, uintptr_t last, bool drops);

  const Context& context_;
  Stream streams_[16] = {};
  // A program that reads it all now and then is let off. One that keeps doing so keeps its pages.
  CpuBudget<100, 3'000'000'000> budget_;
  Millis keeps_until_ = 0;  // a collector makes several passes, and has just begun another
  Millis ran_at_ = 0;
  long major_faults_;
  Millis counted_at_ = 0;
  uintptr_t cursor_ = 0;
  Millis search_at_ = 0;
  uint8_t failed_searches_ = 0;
  uint64_t bytes_total_ = 0;
  uint64_t page_map_[kMostPages] = {};
};

}  // namespace oakum
