// compaction/ gives back the free pages of sparse spans, and lays the rest over one another.
#pragma once

#include "compaction/merge_batch.h"
#include "heap/thread_heap.h"
#include "service/feature.h"

namespace oakum {

namespace compaction {
extern const Feature feature;
}

// Paces virtual compaction; see docs/architecture.md. Each pass shelves the spans that have stayed
// sparse, reviews every cold span, and merges those that are ready, a little in each of the
// keeper's rounds. It belongs to the keeper.
class Compactor {
 public:
  explicit Compactor(const os::MemoryGauges& gauges);

  struct Round {
    Millis now;
    Millis evict_after;
    bool enabled;
    bool may_merge;  // otherwise it only gives back pages that hold no object
    bool may_use_disk;
    uint64_t room_bytes;  // under the memory target
    size_t max_mappings;  // for the whole process
    const os::File* maps;
  };

  // Returns how soon it wants the next round.
  Millis run(const Round& round);
  void describe(abi::Totals& totals) const;

  // The process's mappings, if it counted them in the last round; otherwise 0.
  size_t fresh_mapping_count() const { return counted_at_ == round_.now ? mapping_count_ : 0; }

 private:
  enum class Phase : uint8_t { kIdle, kSifting, kReviewing, kMerging, kEnding };

  bool has_time() const;
  Millis patience() const;
  void begin_pass();
  bool needs_audit();
  bool sift();
  bool review();
  void merge();
  void start_batch();
  void end_batch();
  void count_mappings();
  void note_pause(const os::pause::Result& pause);
  void give_up(abi::CompactionState state, Millis retry_after);
  void tidy_images(bool recount) const;

  const os::MemoryGauges& gauges_;
  Round round_{};
  uint64_t round_ends_ns_ = 0;
  Phase phase_ = Phase::kIdle;
  Millis next_pass_ = 0;

  heap::Sieve sieve_{};
  heap::ThreadHeap* sifted_heap_ = nullptr;  // null for the shared spans, which come last
  heap::SizeClass sifted_class_ = 0;

  ColdSpan** cursor_ = nullptr;
  bool auditing_ = false;
  Millis audited_at_ = 0;
  long audited_faults_ = 0;
  size_t ready_spans_ = 0;
  size_t hashed_spans_ = 0;
  size_t retries_left_ = 0;

  abi::CompactionState state_ = abi::CompactionState::kReady;
  bool has_batch_ = false;
  bool pauses_work_ = false;
  uint32_t failed_pauses_ = 0;  // in a row
  Millis batch_began_ = 0;
  Millis next_pause_ = 0;
  Millis retry_at_ = 0;
  size_t mapping_count_ = 0;
  Millis counted_at_ = 0;
  Millis count_again_at_ = 0;

  uint64_t long_pauses_ = 0;
};

}  // namespace oakum
