#include "scan/scan_run.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "pause/pause.h"
#include "scan/proof.h"
#include "service/fork.h"
#include "service/mapping_census.h"
#include "service/service.h"
#include "sites/site_table.h"
#include "spill/arena.h"
#include "spill/loans.h"

namespace oakum {
namespace {

using abi::ScanState;
using scan::Ending;

// Once the marker has gone: with nothing given back, and in all.
constexpr Millis kLongestStuckLoan = 10 * kSecond;
constexpr Millis kLongestLoan = 120 * kSecond;
constexpr Millis kLongestLoanBackoff = 100;
constexpr uint64_t kRunsPerLoanPause = 8;
constexpr uint64_t kVerdictStepNs = 5'000'000;
// A rough cost of the fault with which the program gets each page back from the snapshot.
constexpr uint64_t kWriteFaultNs = 1000;

// The keeper's own are few.
uint64_t minor_faults() {
  rusage usage{};
  os::call(SYS_getrusage, RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

// A target is no hard limit, so it holds back only a scan that nobody waits for.
Pressure::Bound bound_of(const ScanPlan& plan) {
  if (plan.is_urgent) return Pressure::Bound::kLimit;
  return plan.is_gentle ? Pressure::Bound::kTarget : Pressure::Bound::kMachine;
}

bool has_verdict(ScanState state) {
  return state == ScanState::kDone || state == ScanState::kCannotSave;
}

ScanState state_after(Ending ending) {
  switch (ending) {
    case Ending::kDone:
      return ScanState::kDone;
    case Ending::kNotSaved:
      return ScanState::kCannotSave;
    case Ending::kNoMemory:
      return ScanState::kNoSnapshot;
    case Ending::kRootsHidden:
    case Ending::kNotAllForked:
      return ScanState::kRootsHidden;
    default:
      return ScanState::kMarkerFailed;
  }
}

void keep_loans_private() {
  lock_allocator();
  loans::keep_private();
  unlock_allocator();
}

}  // namespace

policy::HeapSize ScanRun::heap_size() const {
  const os::ProcessMemory memory = gauges_.resident();
  const uint64_t fast_bytes = service::fast_heap_bytes();
  policy::HeapSize size{memory.anonymous_bytes, memory.page_table_bytes, fast_bytes,
                        min(fast_bytes, memory.anonymous_bytes) / heap::kMinAlignment};
  for (heap::Pool* pool : sites::table::pools()) {
    const uint64_t bytes = pool->tally.carved_bytes.get();
    size.span_bytes += bytes;
    if (pool->size_class != heap::kLargeClass)
      size.slots += bytes / heap::slot_bytes_of(pool->size_class);
  }
  return size;
}

// Before Linux 6.5, a direct read that is in flight can land in the snapshot's copy of a page. The
// pointers in a request to io_uring cannot be seen. And a write to a hugetlb page can end in SIGBUS
// if there is no spare one to copy it to.
ScanState ScanRun::obstacle() const {
  if (!service::memory_may_be_pinned.get()) take_mapping_census();
  if (service::memory_may_be_pinned.get() || gauges_.has_pinned_or_hugetlb_pages()) {
    return ScanState::kMemoryPinned;
  }
  // Loans would count against a limit that was set after spilling began.
  if (arena::ranges_used.get() != 0 && os::mappings_are_rationed()) {
    return ScanState::kNoSnapshot;
  }
  if (!policy::has_room_for_scan(size_, pressure_.room_for_scan(bound_of(plan_), 0))) {
    return ScanState::kNoHeadroom;
  }
  // A thread that waits for the disk holds a lock, and the keeper must not wait with it.
  return arena::stalled.get() ? ScanState::kPauseSlow : ScanState::kDone;
}

void ScanRun::start(const ScanPlan& plan, Millis now) {
  plan_ = plan;
  size_ = heap_size();
  outcome_ = {obstacle(), false, 0, 0, 0};
  if (outcome_.state != ScanState::kDone) return end();
  orders_.verdict = os::File(os::call(SYS_memfd_create, "oakum-verdict", MFD_CLOEXEC));
  if (!orders_.verdict.is_open()) {
    outcome_.state = ScanState::kNoSnapshot;
    return end();
  }
  static_cast<ScanPlan&>(orders_) = plan;
  orders_.lowers_priority = !plan.is_urgent && !priority_is_fatal_;
  orders_.secret = mix_bits(os::clock_ns(CLOCK_MONOTONIC));

  const uint64_t began_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
  const Snapshot::Taken taken = snapshot_.take(orders_, now);
  outcome_.state = taken.state;
  outcome_.may_pass_soon =
      taken.state == ScanState::kPauseUnsafe || taken.state == ScanState::kPauseSlow;
  outcome_.pause_ns = taken.stood_still_ns;
  outcome_.cost_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns + taken.stood_still_ns;
  if (taken.state != ScanState::kDone) snapshot_.kill_marker();
  faults_before_ = minor_faults();
  started_at_ = last_ran_at_ = now;
  phase_ = Phase::kMarking;
}

Millis ScanRun::step(Millis now) {
  if (phase_ == Phase::kMarking) {
    const Millis rest = watch_marker(now);
    if (phase_ == Phase::kMarking) return rest;
  }
  if (phase_ == Phase::kGivingBack) {
    const Millis rest = give_back(now);
    if (phase_ == Phase::kGivingBack) return rest;
  }
  if (phase_ == Phase::kChecking) read_verdict();
  if (phase_ == Phase::kDelivering) read_verdict();
  return 0;
}

// The process's own figures do not show the pages that only the marker still has. Each cost a
// fault.
bool ScanRun::has_room_left() const {
  const uint64_t copied_bytes =
      min((minor_faults() - faults_before_) * os::page_bytes(), size_.anonymous_bytes);
  return pressure_.room_for_scan(bound_of(plan_), policy::marker_bytes(size_) + copied_bytes) != 0;
}

Millis ScanRun::watch_marker(Millis now) {
  if (Snapshot::Exit exit{}; snapshot_.collect_marker(false, exit)) {
    note_exit(exit, now);
    return 0;
  }
  const uint64_t cpu_ns = snapshot_.marker_cpu_ns();
  if (cpu_ns != marker_cpu_ns_) last_ran_at_ = now;
  marker_cpu_ns_ = cpu_ns;
  if (policy::has_marker_stalled(size_, now - last_ran_at_, now - started_at_, cpu_ns)) {
    give_up(ScanState::kMarkerFailed, false);
  } else if (!has_room_left()) {
    give_up(ScanState::kNoHeadroom, false);
  }
  return clamp<Millis>((now - started_at_) / 4, 1, pressure_.has_cgroup_limit() ? 5 : 50);
}

void ScanRun::note_exit(const Snapshot::Exit& exit, Millis now) {
  outcome_.marker_cpu_ns = exit.cpu_ns;
  outcome_.cost_ns += exit.cpu_ns;
  marked_at_ = gave_back_at_ = next_pause_ = now;
  failed_pauses_ = 0;
  phase_ = Phase::kGivingBack;
  take_mapping_census();  // for a ring that is newer than the last
  if (outcome_.state != ScanState::kDone) return;
  outcome_.cost_ns += size_.anonymous_bytes / os::page_bytes() * kWriteFaultNs;
  if (service::memory_may_be_pinned.get()) {
    outcome_.state = ScanState::kMemoryPinned;
    return;
  }
  header_ = scan::VerdictReader::header_of(orders_.verdict);
  outcome_.state = exit.wait_status == 0 ? state_after(header_.ending) : ScanState::kMarkerFailed;
  if (header_.ending == Ending::kNotAllForked)
    outcome_.may_pass_soon = snapshot_.allow_for_unforked();
  // systemd's SystemCallFilter=~@resources kills whoever changes a priority.
  if (WIFSIGNALED(exit.wait_status) && WTERMSIG(exit.wait_status) == SIGSYS &&
      orders_.lowers_priority) {
    priority_is_fatal_ = outcome_.may_pass_soon = true;
  }
}

// False if the rest cannot be given back.
bool ScanRun::give_back_some() {
  const uint64_t began_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
  const size_t lent_bytes = loans::lent_bytes();
  if (service::memory_may_be_pinned.get() || !loans::prepare(gauges_)) return false;
  if (!loans::any()) return true;
  bool can_go_on = true;
  const os::pause::Result pause = os::pause::run(
      [&] { can_go_on = !service::memory_may_be_pinned.get() && loans::give_back(gauges_); },
      service::worker_thread.id());
  loans::recover();
  outcome_.cost_ns += os::clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns + pause.stood_still_ns;

  const Millis now = os::monotonic_ms();
  failed_pauses_ = loans::lent_bytes() < lent_bytes ? 0 : failed_pauses_ + 1;
  if (failed_pauses_ == 0) gave_back_at_ = now;
  // What the program writes meanwhile cannot leave RAM.
  const uint64_t runs_per_pause = outcome_.state == ScanState::kNoHeadroom ? 1 : kRunsPerLoanPause;
  next_pause_ = now + pause.stood_still_ns * runs_per_pause / 1'000'000 +
                min(policy::scan_backoff(failed_pauses_, true), kLongestLoanBackoff);
  return can_go_on && pause.outcome != os::pause::Outcome::kForbidden &&
         now - gave_back_at_ <= kLongestStuckLoan && now - marked_at_ <= kLongestLoan;
}

Millis ScanRun::give_back(Millis now) {
  if (loans::any() && now >= next_pause_ && !give_back_some()) keep_loans_private();
  if (loans::any()) return max<Millis>(excess(next_pause_, now), 1);
  loans::end();
  reader_.start(orders_.verdict, header_.bytes, orders_.secret);
  phase_ = Phase::kChecking;
  if (!has_verdict(outcome_.state)) end();
  return 0;
}

// Twice: first to check it, and then to pass it on.
void ScanRun::read_verdict() {
  const uint64_t began_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID);
  uint64_t spent_ns = 0;
  scan::Record record{};
  bool has_more = true;
  for (size_t count = 1; spent_ns < kVerdictStepNs; ++count) {
    has_more = reader_.next(record) && record.client < plan_.client_count;
    if (!has_more) break;
    const ScanClient* client = plan_.clients[record.client];
    const bool delivers = phase_ == Phase::kDelivering && client->receive != nullptr;
    if (delivers) client->receive(record);
    // Half of a proof must never be published.
    if (delivers ? client != &proof::client : count % 256 == 0) {
      spent_ns = os::clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    }
  }
  outcome_.cost_ns += os::clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
  if (has_more) return;
  if (!reader_.is_whole(header_.checksum)) outcome_.state = ScanState::kMarkerFailed;
  if (phase_ == Phase::kDelivering || !has_verdict(outcome_.state)) return end();
  reader_.start(orders_.verdict, header_.bytes, orders_.secret);
  phase_ = Phase::kDelivering;
}

void ScanRun::give_up(ScanState state, bool at_once) {
  if (!is_running()) return;
  if (has_verdict(outcome_.state)) outcome_.state = state;
  snapshot_.kill_marker();
  if (!at_once && phase_ <= Phase::kGivingBack) return;
  Snapshot::Exit exit{};
  snapshot_.collect_marker(true, exit);
  keep_loans_private();
  loans::end();
  end();
}

void ScanRun::end() {
  orders_.verdict.close();
  phase_ = Phase::kOver;
  const ScanState state = has_verdict(outcome_.state) ? ScanState::kDone : outcome_.state;
  for (size_t index = 0; index < plan_.client_count; ++index) {
    if (auto* finish = plan_.clients[index]->finish) finish(state, os::monotonic_ms());
  }
}

}  // namespace oakum
