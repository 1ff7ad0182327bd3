#pragma once

#include "scan/scan_policy.h"
#include "scan/snapshot.h"
#include "service/pressure.h"

namespace oakum {

// One scan at a time, from the look at the headroom to the last record of its verdict, in steps
// that never keep the keeper for long.
class ScanRun {
 public:
  ScanRun(const os::MemoryGauges& gauges, const Pressure& pressure)
      : gauges_(gauges), pressure_(pressure) {}

  struct Outcome {
    abi::ScanState state;
    bool may_pass_soon;  // it failed, but another try at once may well work
    uint64_t pause_ns;
    uint64_t marker_cpu_ns;
    uint64_t cost_ns;  // with the keeper's part, and the faults that the program is left with
  };

  policy::HeapSize heap_size() const;

  void start(const ScanPlan& plan, Millis now);
  bool is_running() const { return phase_ != Phase::kOver; }
  // Returns how soon it wants the next step.
  Millis step(Millis now);
  // A gentle marker rests no more.
  void hurry() const { snapshot_.hurry_marker(); }
  // The marker's findings are thrown away. With `at_once`, the run is over when this returns.
  void give_up(abi::ScanState state, bool at_once);

  const ScanPlan& plan() const { return plan_; }
  const Outcome& outcome() const { return outcome_; }

 private:
  enum class Phase : uint8_t { kOver, kMarking, kGivingBack, kChecking, kDelivering };

  abi::ScanState obstacle() const;
  bool has_room_left() const;
  Millis watch_marker(Millis now);
  void note_exit(const Snapshot::Exit& exit, Millis now);
  Millis give_back(Millis now);
  bool give_back_some();
  void read_verdict();
  void end();

  const os::MemoryGauges& gauges_;
  const Pressure& pressure_;

  ScanPlan plan_{};
  Outcome outcome_{};
  Phase phase_ = Phase::kOver;
  MarkerOrders orders_{};
  Snapshot snapshot_;
  bool priority_is_fatal_ = false;

  policy::HeapSize size_{};
  uint64_t faults_before_ = 0;
  Millis started_at_ = 0;
  uint64_t marker_cpu_ns_ = 0;
  Millis last_ran_at_ = 0;

  Millis marked_at_ = 0;
  Millis gave_back_at_ = 0;
  Millis next_pause_ = 0;
  uint32_t failed_pauses_ = 0;

  scan::VerdictHeader header_{};
  scan::VerdictReader reader_;
};

}  // namespace oakum
