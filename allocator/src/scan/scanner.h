// scan/ marks a copy of the process, to tell which objects nothing points to.
#pragma once

#include "scan/scan_run.h"

namespace oakum {

namespace scan {
extern const Feature feature;
}

// Decides when to scan and for whom, answers requests, and keeps the figures. It belongs to the
// keeper. See docs/architecture.md.
class Scanner {
 public:
  Scanner(const os::MemoryGauges& gauges, const Pressure& pressure);

  // About once a second. `tolerating` is false in observe mode and under the kill switch.
  // No scan is made for proof alone unless it is requested, or `may_scan_unasked`.
  void review(Millis now, bool tolerating, bool may_scan_unasked, const abi::ScanRequest& request);
  // Whenever the keeper wakes. Returns how soon it wants the next call.
  Millis run(Millis now);
  // Leaves no marker behind.
  void stop();

  // The process's share of its memory is then not all that it holds.
  bool has_snapshot() const { return run_.is_running(); }
  void describe(abi::Totals& totals) const;

 private:
  bool has_request() const { return request_.id > answered_request_; }
  bool proof_is_due(Millis now);
  bool start(Millis now);
  void conclude(Millis now);

  const Pressure& pressure_;
  ScanRun run_;
  bool tolerating_ = false;
  bool wants_proof_ = false;

  abi::ScanRequest request_{};
  uint64_t answered_request_ = 0;
  os::SpillFile saved_;
  Millis saved_at_ = 0;

  const Millis created_at_ = os::monotonic_ms();
  ScanHistory history_{0, 0, abi::ScanState::kNotYet};
  uint32_t failures_ = 0;
  Millis retry_at_ = 0;

  // Quick scans count in none of these but the last.
  abi::ScanState state_ = abi::ScanState::kNotYet;
  Millis proof_ended_at_ = 0;
  uint64_t proof_cost_ns_ = 0;
  uint64_t attempt_cost_ns_ = 0;  // even of one that failed
  uint64_t stale_bytes_at_proof_ = 0;
  uint64_t completed_ = 0;
  uint64_t skipped_ = 0;
  uint64_t pause_ns_ = 0;
  uint64_t marker_cpu_ns_ = 0;
};

}  // namespace oakum
