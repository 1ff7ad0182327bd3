#pragma once

#include "runtime/segment_file.h"
#include "runtime/survey.h"
#include "runtime/usage_report.h"
#include "sites/site.h"

namespace oakum::runtime {

// Puts together snapshots of the heap and its sites. It belongs to the keeper.
class Publisher {
 public:
  void start(Millis now);

  // `totals` comes with the figures that are not the heap's own.
  void publish(Millis now, abi::Totals totals, View command);
  abi::ScanRequest read_scan_request() const { return file_.read_scan_request(); }
  // After publish(). Returns 0 or an errno.
  int save_usage(const Path& path) const { return UsageReport::save(path, snapshot_); }

 private:
  template <typename Record>
  Record* append(abi::SectionKind kind);
  abi::String add_string(View text);

  void add_heap(abi::Totals& totals);
  void add_sites(abi::Totals& totals);
  void add_modules();
  void advance_history(abi::Totals& totals);

  static constexpr size_t kSectionCount = 7;

  SegmentFile file_;
  Millis started_at_;
  uint64_t sequence_;
  abi::HistoryClock clock_;
  uint32_t live_history_kib_[abi::kHistoryLevels][abi::kHistoryPoints];
  uint32_t anonymous_history_kib_[abi::kHistoryLevels][abi::kHistoryPoints];

  Survey survey_;
  UsageReport usage_;

  abi::Section sections_[kSectionCount];
  size_t bytes_;
  size_t string_bytes_;
  alignas(8) uint8_t snapshot_[abi::kSlotBytes];
  char strings_[abi::kMaxStringBytes];
};

}  // namespace oakum::runtime
