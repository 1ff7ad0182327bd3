#include "quarantine/marking.h"

#include <utility>

#include "compaction/images.h"
#include "heap/page_heap.h"
#include "os/program_notes.h"
#include "quarantine/batch.h"
#include "quarantine/dangling.h"
#include "quarantine/links.h"
#include "quarantine/mark_demand.h"
#include "quarantine/quarantine.h"
#include "quarantine/sweeper.h"
#include "scan/scan_client.h"
#include "service/service.h"
#include "sites/site_table.h"

namespace oakum::quarantine {
namespace {

namespace pace = policy::quarantine;

constexpr uint64_t kSweepAgainAfterNs = 10'000'000'000;

// The marker's answer for one bitmap of the batch.
struct Finding {
  const heap::QuarantineBitmap* bitmap;
  heap::SlotSet held;  // only as many words as the bitmap has are sent
};

uint64_t charge_of(const heap::BatchTotals& totals) {
  return pace::charge_for(totals.bytes, totals.given_back_bytes);
}

class QuarantineMarking {
 public:
  explicit QuarantineMarking(const Pressure& pressure)
      : pressure_(pressure), status_(os::File::open("/proc/self/status", O_RDONLY)) {
    sweeper::open();
    mark_demand.batch_bytes.set(pace::kLeastBatchBytes);
    is_admitting.set(true);
  }

  void before_scans(bool may_pause) {
    if (stage_ == Stage::kMarking) {
      const uint64_t charge = charge_of(sealed_) + mark_demand.fresh_bytes.load(kRelaxed);
      if (must_empty(charge)) end_mark("the marker is too slow");
      return;
    }
    if (!mark_demand.is_asked() && !is_overdue_) return;
    begin();
    if (sealed_.bytes == 0) return conclude(nullptr);
    if (!is_parked_ && !may_pause) return conclude("pauses are switched off");
    if (pace::fits_a_sweep(facts_, pace::kMostSweptBytes) && began_ns_ >= sweep_again_at_ns_) {
      const sweeper::Result result =
          sweeper::run(batch_.first(), is_parked_, pace::kMostSweptBytes);
      if (!result.needs_snapshot) return conclude(result.failure);
      sweep_again_at_ns_ = now_ns() + kSweepAgainAfterNs;
      sealed_ = batch_.seal();
    }
    stage_ = Stage::kWantsSnapshot;
  }

  // The scanner is busy, or has no headroom, or is backing off.
  void after_scans() {
    if (stage_ != Stage::kWantsSnapshot) return;
    const bool is_pressing =
        charge_of(sealed_) > pace::throttle_bytes(mark_demand.batch_bytes.get());
    conclude(is_pressing && pace::fits_a_sweep(facts_, pace::kMostSweptAtNeedBytes)
                 ? sweeper::run(batch_.first(), is_parked_, pace::kMostSweptAtNeedBytes).failure
                 : "no snapshot could be taken");
  }

  ScanNeed need() const {
    return stage_ == Stage::kWantsSnapshot ? ScanNeed::kUrgent : ScanNeed::kNone;
  }

  bool before_snapshot() {
    stage_ = Stage::kMarking;
    awaited_ = batch_.first();
    mark_demand.is_marking_snapshot.set(true);
    return is_parked_;
  }

  void unpark() {
    if (is_parked_) mark_demand.unpark();
    is_parked_ = false;
  }

  void judge(scan::Marker& marker, scan::VerdictWriter& verdict) const {
    for (heap::QuarantineBitmap* bitmap = batch_.first(); bitmap != nullptr;
         bitmap = bitmap->next_in_batch) {
      Finding finding{bitmap, {}};
      const heap::Span& span = *bitmap->span;
      for (size_t word = 0; word < bitmap->words; ++word) {
        for (const size_t slot : SetBits{bitmap->sealed()[word], word * 64}) {
          const bool is_held = marker.heap().is_marked(span.start + slot * span.slot_bytes);
          if (is_held) assign_bits(finding.held.words, slot, 1, true);
        }
      }
      verdict.send(0, &finding, finding_bytes(bitmap));
    }
  }

  // Anything but one finding for each bitmap, in order, leaves `awaited_` short of the end.
  void receive(const void* record, size_t bytes) {
    if (stage_ != Stage::kMarking || awaited_ == nullptr || bytes != finding_bytes(awaited_))
      return;
    Finding finding;
    __builtin_memcpy(&finding, record, bytes);
    if (finding.bitmap != awaited_) return;
    for (size_t word = 0; word < awaited_->words; ++word) {
      awaited_->held()[word] = awaited_->sealed()[word] & finding.held.words[word];
      awaited_->sealed()[word] &= ~finding.held.words[word];
    }
    awaited_ = awaited_->next_in_batch;
  }

  void finish(abi::ScanState state) {
    if (stage_ != Stage::kMarking) return;
    conclude(state == abi::ScanState::kDone && awaited_ == nullptr ? nullptr : "its scans fail");
  }

  void describe(abi::Totals& totals) {
    const uint64_t bytes = heap::QuarantineBatch::census().bytes;
    totals.quarantine_state =
        has_overflowed_ ? abi::QuarantineState::kOverflowing : abi::QuarantineState::kProtecting;
    totals.quarantined_bytes = bytes;
    totals.dangling_bytes = dangling_bytes_;
    totals.double_frees_total = counters.double_frees.load(kRelaxed);
    totals.released_unchecked_bytes_total = counters.unchecked_bytes.load(kRelaxed);
    totals.scan_cpu_ns_total += sweeper::cpu_ns();
    is_overdue_ = pace::is_overdue((now_ns() - ended_ns_) / 1'000'000, facts_.mark_ns,
                                   excess(bytes, dangling_bytes_), dangling_bytes_);
  }

 private:
  enum class Stage : uint8_t { kIdle, kWantsSnapshot, kMarking };

  static uint64_t now_ns() { return os::clock_ns(CLOCK_MONOTONIC); }
  static size_t finding_bytes(const heap::QuarantineBitmap* bitmap) {
    return offsetof(Finding, held) + bitmap->words * sizeof(uint64_t);
  }

  uint64_t room_bytes() const {
    const auto [target, usage] = pressure_.room();
    return target != 0 ? excess(target, usage) : ~uint64_t{0};
  }

  void begin() {
    began_ns_ = now_ns();
    is_overdue_ = false;
    is_admitting.set(true);
    // The thread first, so that it cannot start another after they have been counted.
    is_parked_ = mark_demand.claim_parked();
    char buffer[4096] = {};
    const View status = status_.read(buffer);
    const bool has_one_thread =
        status.field("Threads:").take_number() == 1 + service::thread_count() &&
        !os::notes.shares_memory.get();
    mark_demand.has_one_thread.set(has_one_thread);
    if (!has_one_thread) unpark();

    facts_.batch_bytes = mark_demand.begin_mark();
    facts_.interval_ns = began_ns_ - ended_ns_;
    sealed_ = batch_.seal();
    uint64_t held_bytes =
        (status.field("RssAnon:").take_number() + status.field("RssShmem:").take_number()) * kKiB;
    facts_.absent_bytes =
        status.field("VmSwap:").take_number() * kKiB + images::usage().evicted_bytes;
    for (heap::Pool* pool : sites::table::pools()) {
      const heap::Pool::Tally& tally = pool->tally;
      facts_.absent_bytes += tally.spilled_bytes.get();
      if (!pool->backing->is_file) continue;
      held_bytes +=
          excess(tally.live_bytes.get(), tally.spilled_bytes.get()) + tally.quarantined_bytes.get();
    }
    facts_.heap_bytes = excess(held_bytes, charge_of(sealed_) + heap::page_heap::idle_bytes());
  }

  bool must_empty(uint64_t charge) {
    facts_.room_bytes = room_bytes();
    const bool is_full = pace::is_full(charge, facts_);
    const Millis now = os::monotonic_ms();
    if (!mark_demand.is_full()) full_since_ = now;
    if (stage_ == Stage::kMarking) marker_seen_at_ = now;
    const bool waits = is_full && !has_overflowed_ &&
                       pace::may_wait(charge, facts_, now - full_since_, now - marker_seen_at_);
    mark_demand.set_full(waits);
    return is_full && !waits;
  }

  // `failure` is null if the mark was made.
  void conclude(const char* failure) {
    unpark();
    if (failure != nullptr) return end_mark(must_empty(charge_of(sealed_)) ? failure : nullptr);
    const heap::BatchTotals held = batch_.held();
    dangling_bytes_ = held.bytes;
    facts_.dangling_bytes = charge_of(held);
    if (must_empty(facts_.dangling_bytes)) return end_mark("dangling pointers hold too much of it");
    has_overflowed_ &= sealed_.bytes == 0;  // for which no mark was needed
    cut_links();
    dangling::attribute(batch_.first());
    batch_.release();
    end_mark(nullptr);
  }

  void cut_links() {
    settled_bytes_ = min(settled_bytes_, facts_.dangling_bytes);
    const bool was_over = std::exchange(
        is_over_settled_, pace::should_cut_links(facts_.dangling_bytes, settled_bytes_));
    // What has only just come to be held cannot be cut yet, so that says nothing of its links.
    if (!is_over_settled_ || links::cut(batch_.first()) || !was_over) return;
    settled_bytes_ = facts_.dangling_bytes;
    is_over_settled_ = false;
  }

  // With a `cause`, the quarantine is emptied unchecked.
  void end_mark(const char* cause) {
    if (cause != nullptr) empty_unchecked(cause);
    facts_.took_snapshot = stage_ != Stage::kIdle;
    stage_ = Stage::kIdle;
    ended_ns_ = now_ns();
    facts_.mark_ns = ended_ns_ - began_ns_;
    mark_demand.last_mark_ns.set(facts_.mark_ns);
    mark_demand.batch_bytes.set(pace::batch_bytes(facts_));
    mark_demand.is_marking_snapshot.set(false);
    mark_demand.end_mark();
  }

  void empty_unchecked(const char* cause) {
    note_overflow(cause);
    has_overflowed_ = true;
    dangling_bytes_ = facts_.dangling_bytes = 0;
    mark_demand.fresh_bytes.store(0, kRelaxed);
    counters.unchecked_bytes.fetch_add(batch_.seal().bytes, kRelaxed);
    dangling::attribute(batch_.first());
    batch_.release();
  }

  const Pressure& pressure_;
  os::File status_;
  heap::QuarantineBatch batch_;
  heap::BatchTotals sealed_{};
  heap::QuarantineBitmap* awaited_ = nullptr;  // whose finding comes next
  pace::Facts facts_{};
  uint64_t began_ns_ = 0;
  uint64_t ended_ns_ = now_ns();
  uint64_t sweep_again_at_ns_ = 0;
  uint64_t dangling_bytes_ = 0;
  uint64_t settled_bytes_ = 0;
  Millis full_since_ = 0;
  Millis marker_seen_at_ = 0;
  Stage stage_ = Stage::kIdle;
  bool is_parked_ = false;
  bool is_overdue_ = false;
  bool is_over_settled_ = false;
  bool has_overflowed_ = false;
};

OAKUM_TABLE PerKeeper<QuarantineMarking> the_marking;

constexpr ScanClient kQuarantineClient{
    // Under the kill switch, only a program with one thread is marked.
    .before_chance =
        [](const Context& context) { the_marking->before_scans(context.is_switched_on); },
    .after_chance = [] { the_marking->after_scans(); },
    .need = [](Millis, const ScanHistory&) { return the_marking->need(); },
    .before_snapshot = [](Millis) { return the_marking->before_snapshot(); },
    .after_snapshot = [] { the_marking->unpark(); },
    .judge = [](scan::Marker& marker,
                scan::VerdictWriter& verdict) { the_marking->judge(marker, verdict); },
    .receive = [](const scan::Record& record) { the_marking->receive(record.data, record.bytes); },
    .finish = [](abi::ScanState state, Millis) { the_marking->finish(state); },
    .changes_marks = false};

void start(Context& context) {
  if (!is_on.get()) return;
  dangling::held_bytes.reserve();
  the_marking.build(context.pressure);
  enlist_for_scans(kQuarantineClient);
}

uint64_t dangling_from(const sites::Site& site) {
  return dangling::held_bytes.is_reserved() ? dangling::held_bytes.of(&site) : 0;
}

}  // namespace

constinit const Feature feature{
    .start = start,
    .describe =
        [](const Context&, Figures& figures) {
          if (the_marking.is_built()) the_marking->describe(figures);
        },
    .describe_site =
        [](const sites::Site& site, abi::Site& record) {
          record.dangling_bytes = site.as_requested(dangling_from(site));
        },
    // A site whose freed objects are still pointed to matters, however little it holds.
    .weigh_site =
        [](const sites::Site& site, uint64_t& bytes) {
          if (dangling_from(site) != 0) bytes = max(bytes + dangling_from(site), kPublishFromBytes);
        },
    .after_fork_in_child = forget_in_child};

}  // namespace oakum::quarantine
