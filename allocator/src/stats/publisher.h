// stats/ writes the segment that the agent reads. It asks the features for their figures.
#pragma once

#include "service/feature.h"
#include "stats/remainders.h"
#include "stats/segment_file.h"
#include "stats/snapshot_writer.h"

namespace oakum {

// Puts together snapshots of the heap and its sites. It belongs to the keeper.
class Publisher {
 public:
  void create_file() { file_.create(); }
  void publish(const Context& context);

  const SegmentFile& file() const { return file_; }
  const uint8_t* snapshot() const { return snapshot_; }

 private:
  abi::String add_string(View text);

  void add_heap(Figures& totals);
  void add_sites(Figures& totals, Millis started_at);
  void add_source_lines(std::span<const abi::Site> records);
  bool add_source_line(uint64_t frame, uint32_t pass);
  void add_modules();
  size_t advance_history(abi::Totals& totals, Millis now);

  SegmentFile file_;
  uint64_t sequence_;
  stats::Remainders remainders_;
  abi::HistoryClock clock_;
  uint32_t live_history_kib_[abi::kHistoryLevels][abi::kHistoryPoints];
  uint32_t anonymous_history_kib_[abi::kHistoryLevels][abi::kHistoryPoints];

  SnapshotWriter writer_{snapshot_};
  size_t line_count_;
  size_t string_bytes_;
  alignas(8) uint8_t snapshot_[abi::kSlotBytes];
  char strings_[abi::kMaxStringBytes];
};

namespace stats {

extern const Feature feature;

// For the keeper. Null when out of memory.
const Publisher* publisher();
void publish_now();

}  // namespace stats

}  // namespace oakum
