#include "scan/scanner.h"

#include "os/report.h"
#include "scan/proof.h"
#include "scan/scan_run.h"
#include "service/mapping_census.h"
#include "service/service.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "spill/loans.h"
#include "stats/publisher.h"

namespace oakum {
namespace {

using abi::ScanState;

constexpr Millis kKeepSavedFor = 120 * kSecond;
constexpr uint32_t kQuickRetries = 6;
constexpr uint32_t kRetriesForRoom = 4;  // which take some eight seconds
// And more, while a slow disk or processor is still making room.
constexpr uint32_t kMostRetriesForRoom = 12;
constexpr Millis kRetryProofAfter = 60 * kSecond;

// In the order in which they judge.
const ScanClient* scan_clients[ScanPlan::kMaxClients];
size_t scan_client_count;

uint64_t all_stale_bytes() { return sites::table::in_all_pools(&heap::Pool::Tally::stale_bytes); }

// A program that has locked memory wants no faults in it, and no copy of it.
ScanState obstacle_to_unasked_scan() {
  char buffer[4096] = {};
  const View status = os::read_file("/proc/self/status", buffer);
  if (service::memory_is_locked.get() || status.field("VmLck:").take_number() != 0) {
    return ScanState::kMemoryPinned;
  }
  const uint64_t descriptors = status.field("FDSize:").take_number();
  return policy::is_brief_enough_unasked(descriptors, take_mapping_census())
             ? ScanState::kDone
             : ScanState::kPauseSlow;
}

// Decides when to scan and for whom, answers requests, and keeps the figures. It belongs to the
// keeper. See docs/architecture.md.
class Scanner {
 public:
  Scanner(const os::MemoryGauges& gauges, Pressure& pressure)
      : pressure_(pressure), run_(gauges, pressure) {
    scan_client_count = 0;
    enlist_for_scans(proof::client);
    proof::forget();
    loans::end();  // of a parent that forked during a scan
  }

  // About once a second. `tolerating` is false in observe mode and under the kill switch.
  // No scan is made for proof alone unless it is requested, or `may_scan_unasked`.
  void review(Millis now, bool tolerating, bool may_scan_unasked, const abi::ScanRequest& request) {
    tolerating_ = tolerating;
    if (!tolerating && !run_.plan().is_quick) run_.give_up(ScanState::kOff, false);
    if (request.id > request_.id) {
      // One that has not been served is answered by the same scan.
      const uint32_t earlier_flags = has_request() ? request_.flags : 0;
      request_ = request;
      request_.flags |= earlier_flags;
      // Whoever asks gets tries of its own, however long others have failed.
      failures_ = 0;
      retry_at_ = min(retry_at_, now + 5 * kSecond);
      run_.hurry();
    }
    if (run_.is_running()) return;

    if (now - saved_at_ >= kKeepSavedFor) saved_.close();
    const bool is_off = !tolerating || settings.scan == ScanSetting::kOff;
    if (is_off && (has_request() || settings.mode != abi::Mode::kReclaim || !tolerating)) {
      answered_request_ = request_.id;
      state_ = ScanState::kOff;
    } else if (!is_off && state_ == ScanState::kOff) {
      state_ = completed_ != 0 ? ScanState::kDone : ScanState::kNotYet;
    }
    if (completed_ == 0) history_.last_cost_ns = policy::estimated_scan_ns(run_.heap_size());
    wants_proof_ = !is_off && may_scan_unasked && settings.scan == ScanSetting::kAutomatic &&
                   proof_is_due(now);
  }

  // Whenever the keeper wakes. Returns how soon it wants the next call.
  Millis run(Millis now) {
    if (!run_.is_running()) {
      if (now < retry_at_) return retry_at_ - now;
      if (!start(now)) return os::kForever;
    }
    const Millis rest = run_.is_running() ? run_.step(os::monotonic_ms()) : 0;
    if (!run_.is_running()) conclude(os::monotonic_ms());
    return rest;
  }

  // Leaves no marker behind.
  void stop() {
    if (!run_.is_running()) return;
    run_.give_up(ScanState::kMarkerFailed, true);
    conclude(os::monotonic_ms());
  }

  // The process's share of its memory is then not all that it holds.
  bool has_snapshot() const { return run_.is_running(); }
  void describe(abi::Totals& totals) const {
    totals.scan_state = state_;
    totals.answered_request = answered_request_;
    totals.scans_total = completed_;
    totals.scans_skipped_total = skipped_;
    totals.scan_cpu_ns_total = marker_cpu_ns_;
    totals.scan_pause_ns = pause_ns_;
  }

 private:
  bool has_request() const { return request_.id > answered_request_; }
  bool proof_is_due(Millis now) {
    const Millis rested = now - max(proof_ended_at_, created_at_);
    const bool has_failed = state_ != ScanState::kDone && state_ != ScanState::kNotYet;
    if (has_failed && rested < kRetryProofAfter) return false;
    const policy::HeapSize size = run_.heap_size();
    if (!policy::is_proof_due(
            {.stale_bytes = all_stale_bytes(),
             .stale_bytes_at_last_proof = stale_bytes_at_proof_,
             .anonymous_bytes = size.anonymous_bytes,
             .rested = rested,
             .cost_ns = max(attempt_cost_ns_, policy::estimated_scan_ns(size))})) {
      return false;
    }
    const bool has_room =
        policy::has_room_for_unasked_scan(size, pressure_.cgroup_use().usage_bytes,
                                          pressure_.room_under_cgroup_limit()) &&
        policy::has_room_for_unasked_scan(size, pressure_.resident_footprint_bytes(),
                                          pressure_.room_for_scan(Pressure::Bound::kTarget, 0));
    const ScanState obstacle = has_room ? obstacle_to_unasked_scan() : ScanState::kNoHeadroom;
    if (obstacle == ScanState::kDone) return true;
    state_ = obstacle;
    ++skipped_;
    proof_ended_at_ = now;
    return false;
  }

  bool start(Millis now) {
    ScanPlan plan{};
    if (has_request() && tolerating_ && settings.scan != ScanSetting::kOff &&
        policy::may_serve_request(now - proof_ended_at_, proof_cost_ns_)) {
      plan.request_id = request_.id;
    }
    bool is_thorough = plan.request_id != 0 || (wants_proof_ && tolerating_);
    ScanNeed needs[ScanPlan::kMaxClients] = {};
    for (size_t index = 0; index < scan_client_count; ++index) {
      needs[index] = scan_clients[index]->need(now, history_);
      is_thorough |= needs[index] == ScanNeed::kWanted && tolerating_;
      plan.is_urgent |= needs[index] == ScanNeed::kUrgent;
    }
    if (!is_thorough && !plan.is_urgent) return false;
    plan.is_quick = !is_thorough;
    plan.is_gentle = plan.request_id == 0 && scan_client_count == 1;
    for (size_t index = 0; index < scan_client_count; ++index) {
      const ScanClient* client = scan_clients[index];
      const bool needs_all = client == &proof::client || client->changes_marks;
      if (needs[index] == ScanNeed::kNone || (plan.is_quick && needs_all)) continue;
      plan.clients[plan.client_count++] = client;
    }
    if (plan.request_id != 0 && (request_.flags & abi::kScanAndSave) != 0) {
      saved_.close();
      saved_.open();
      plan.saved = saved_;
      plan.must_save = true;
    }
    run_.start(plan, now);
    return true;
  }

  void conclude(Millis now) {
    const ScanPlan& plan = run_.plan();
    const ScanRun::Outcome& outcome = run_.outcome();
    const bool is_complete =
        outcome.state == ScanState::kDone || outcome.state == ScanState::kCannotSave;
    marker_cpu_ns_ += outcome.marker_cpu_ns;
    history_ = {now, is_complete ? outcome.cost_ns : history_.last_cost_ns};
    failures_ = is_complete ? 0 : failures_ + 1;
    // Failures, too, may take only a small share of the time.
    const Millis backoff = policy::scan_backoff(failures_, outcome.may_pass_soon);
    const Millis cost_rest = outcome.cost_ns * 10 / 1'000'000;
    retry_at_ = is_complete ? 0 : now + max(backoff, cost_rest);
    if (plan.must_save) saved_at_ = now;
    if (plan.must_save && outcome.state != ScanState::kDone) saved_.close();
    if (plan.is_quick || (outcome.may_pass_soon && failures_ <= kQuickRetries)) return;
    if (outcome.state == ScanState::kNoHeadroom && !plan.is_gentle &&
        pressure_.has_cgroup_limit()) {
      pressure_.make_room(
          policy::room_to_make(run_.heap_size(), pressure_.room_under_cgroup_limit()), now);
      const uint64_t usage_bytes = pressure_.cgroup_use().usage_bytes;
      const bool is_gaining = usage_bytes + kMiB <= usage_at_refusal_;
      usage_at_refusal_ = usage_bytes;
      if (failures_ <= (is_gaining ? kMostRetriesForRoom : kRetriesForRoom)) {
        retry_at_ =
            now + max(policy::scan_backoff(min(failures_, kRetriesForRoom), false), cost_rest);
        return;
      }
    }

    state_ =
        is_complete && plan.must_save && !saved_.is_open() ? ScanState::kCannotSave : outcome.state;
    answered_request_ = max(answered_request_, plan.request_id);
    wants_proof_ = false;
    proof_ended_at_ = now;
    attempt_cost_ns_ = outcome.cost_ns;
    ++(is_complete ? completed_ : skipped_);
    if (!is_complete) return;
    proof_cost_ns_ = outcome.cost_ns;
    pause_ns_ = outcome.pause_ns;
    stale_bytes_at_proof_ = all_stale_bytes();
  }

  Pressure& pressure_;
  ScanRun run_;
  bool tolerating_ = false;
  bool wants_proof_ = false;
  uint64_t usage_at_refusal_ = 0;

  abi::ScanRequest request_{};
  uint64_t answered_request_ = 0;
  SnapshotFile saved_{};
  Millis saved_at_ = 0;

  const Millis created_at_ = os::monotonic_ms();
  ScanHistory history_{};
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

OAKUM_TABLE PerKeeper<Scanner> scanner;

Millis give_a_chance(Context& context) {
  const std::span clients(scan_clients, scan_client_count);
  for (const ScanClient* client : clients) {
    if (client->before_chance != nullptr) client->before_chance(context);
  }
  const Millis rest = scanner->run(os::monotonic_ms());
  for (const ScanClient* client : clients) {
    if (client->after_chance != nullptr) client->after_chance();
  }
  return rest;
}

}  // namespace

constinit const Feature scan::feature{
    .start = [](Context& context) { scanner.build(context.gauges, context.pressure); },
    .review =
        [](Context& context) {
          if (stats::publisher() == nullptr) return;
          scanner->review(context.now, context.tolerates, context.may_act,
                          stats::publisher()->file().read_scan_request());
        },
    .wake = give_a_chance,
    .count_holdings = [](Holdings& holdings) { holdings.has_copy |= scanner->has_snapshot(); },
    .describe =
        [](const Context& context, Figures& figures) {
          scanner->describe(figures);
          proof::describe(context.started_at, figures);
        },
    .describe_site = proof::describe,
    .suspend = [] { scanner->stop(); }};

void enlist_for_scans(const ScanClient& client) {
  OAKUM_ASSERT(scan_client_count < ScanPlan::kMaxClients);
  size_t place = scan_client_count++;
  for (; place != 0 && scan_clients[place - 1]->changes_marks; --place) {
    scan_clients[place] = scan_clients[place - 1];
  }
  scan_clients[place] = &client;
}

}  // namespace oakum
