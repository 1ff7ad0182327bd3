#include "compaction/compactor.h"

#include <sys/resource.h>

#include "compaction/merge_batch.h"
#include "heap/heap_registry.h"
#include "heap/metadata.h"
#include "heap/shared_spans.h"
#include "heap/thread_heap.h"
#include "pause/pacer.h"
#include "service/mapping_census.h"
#include "service/service.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "spill/spill.h"

namespace oakum {
namespace {

using abi::CompactionState;
using os::pause::Outcome;

constexpr uint64_t kLeastHoleBytes = kEager ? 0 : 8 * kMiB;
constexpr size_t kLeastReadySpans = kEager ? 2 : 32;
constexpr size_t kRetriesPerPass = 16;
constexpr Millis kLeastPatience = kEager ? 10 : 250;
// A fork waits for the round to end.
constexpr uint64_t kWorkPerRoundNs = 15'000'000;
// The program runs this many times as long as each pause took before the next.
constexpr uint64_t kRunsPerPause = kEager ? 3 : 24;
constexpr Millis kRetrySoon = kEager ? 100 : 5 * kSecond;
constexpr Millis kRetryRarely = 60 * kSecond;
constexpr Millis kLongestImageWrite = 10 * kSecond;
constexpr size_t kFewestImagePages = 256;

// Mapped only while merging. It is here so that a forked child can give it back.
MergeBatch* merge_batch;

void drop_merge_batch() {
  if (merge_batch != nullptr) heap::metadata::destroy(merge_batch);
  merge_batch = nullptr;
}

bool has_much_to_gain() {
  uint64_t holes = 0;
  uint64_t carved = 0;
  for (heap::SizeClass size_class = 1; size_class < heap::kClassCount; ++size_class) {
    const heap::SlotCounts slots = heap::registry::count_slots(size_class);
    holes += (slots.carved - slots.taken) * heap::slot_bytes_of(size_class);
    carved += slots.carved * heap::slot_bytes_of(size_class);
  }
  for (const heap::Pool* pool : sites::table::pools()) {
    holes += pool->tally.resident_hole_bytes();
    carved += excess(pool->tally.carved_bytes.get(),
                     pool->tally.spilled_bytes.get() + pool->tally.spilled_hole_bytes.get());
  }
  return kEager || (holes >= kLeastHoleBytes && holes >= carved / 8);
}

// Paces virtual compaction; see docs/architecture.md. Each pass shelves the spans that have stayed
// sparse, reviews every cold span, and merges those that are ready, a little in each of the
// keeper's rounds. It belongs to the keeper.
class Compactor {
 public:
  explicit Compactor(Context& context) : context_(context) {
    drop_merge_batch();
    images::disown_all();
    cold_spans::reset_totals();
    sieve_.pass = os::monotonic_ms();  // unlike an earlier keeper's
  }

  // Returns how soon it wants the next round.
  Millis run() {
    os::pause::tidy();
    if (phase_ == Phase::kIdle && context_.now < next_pass_) return next_pass_ - context_.now;
    round_ends_ns_ = os::clock_ns(CLOCK_MONOTONIC) + kWorkPerRoundNs;
    if (phase_ == Phase::kIdle) begin_pass();
    if (phase_ == Phase::kSifting && sift()) phase_ = Phase::kReviewing;
    if (phase_ == Phase::kReviewing && review()) phase_ = Phase::kMerging;
    if (phase_ == Phase::kMerging) merge();
    if (counted_at_ == context_.now && mapping_count_ != 0) context_.mapping_count = mapping_count_;
    if (phase_ == Phase::kEnding) {
      end_batch();
      drop_merge_batch();
      phase_ = Phase::kIdle;
      next_pass_ = context_.now + min(patience() / 2, kSecond);
      // With nothing to do, the keeper's own rounds come often enough.
      return cold_spans::tally().spans != 0 || kEager ? next_pass_ - context_.now : os::kForever;
    }
    return phase_ == Phase::kMerging ? excess(pacer_.next_at(), context_.now) : 0;
  }

  void describe(abi::Totals& totals) const {
    const cold_spans::Tally& tally = cold_spans::tally();
    const images::Usage images = images::usage();
    // The records are part of what the pages take together.
    totals.compaction_saved_bytes =
        excess(tally.pages_without_ram * os::page_bytes(), images.held_bytes + tally.record_bytes);
    totals.spilled_bytes += tally.shared_live_bytes *
                            (1024 * images.evicted_bytes / max<uint64_t>(images.held_bytes, 1)) /
                            1024;
    totals.compacted_bytes = tally.merged_live_bytes;
    totals.compaction_mappings = tally.mappings;
    totals.merged_pages_total = tally.merged_pages_total;
    totals.split_pages_total = tally.split_pages_total;
    totals.long_pauses_total = long_pauses_;
    totals.compaction_state = is_enabled() ? state_ : CompactionState::kOff;
    if (is_enabled() && (service::memory_is_locked.get() || service::memory_may_be_pinned.get())) {
      totals.compaction_state = CompactionState::kMemoryPinned;
    }
  }

 private:
  enum class Phase : uint8_t { kIdle, kSifting, kReviewing, kMerging, kEnding };

  bool is_enabled() const { return settings.compact && context_.tolerates; }
  // Otherwise it only gives back pages that hold no object.
  bool may_merge() const { return settings.compact && context_.may_act; }
  bool has_time() const { return os::clock_ns(CLOCK_MONOTONIC) < round_ends_ns_; }

  // Half of the time to go unused, and half to go unwritten.
  Millis patience() const { return max(context_.evict_after / 2, kLeastPatience); }

  void begin_pass() {
    const bool sifts = is_enabled() && !service::memory_is_locked.get() && has_much_to_gain();
    if (sifts) cold_spans::find_watched(context_.now);
    phase_ = sifts ? Phase::kSifting : Phase::kReviewing;
    ++sieve_.pass;
    sifted_heap_ = heap::registry::first();
    sifted_class_ = 1;
    cursor_ = cold_spans::first();
    ready_spans_ = hashed_spans_ = 0;
    retries_left_ = kRetriesPerPass;
    auditing_ = needs_audit();
  }

  // A page splits only in a fault. An audit takes about 3 us a span, so it gets up to 1% of a core
  // when the faults could have put the figures out by 1%, and a tenth of that otherwise.
  bool needs_audit() {
    const cold_spans::Tally& tally = cold_spans::tally();
    if (tally.mappings == 0) return false;
    rusage usage{};
    os::call(SYS_getrusage, RUSAGE_SELF, &usage);
    const uint64_t faults = usage.ru_minflt + usage.ru_majflt - audited_faults_;
    const Millis rest = faults > tally.shared_pages / 128 ? tally.spans * 3 / 10 : tally.spans * 3;
    if (faults == 0 || context_.now < audited_at_ + rest) return false;
    audited_at_ = context_.now;
    audited_faults_ = usage.ru_minflt + usage.ru_majflt;
    return true;
  }

  // These two return true when their phase is over.
  bool sift() {
    sieve_.now = context_.now;
    sieve_.patience = patience();
    for (;;) {
      const bool finished = sifted_heap_ != nullptr
                                ? sifted_heap_->sift(sifted_class_, sieve_)
                                : heap::shared_spans::sift(sifted_class_, sieve_);
      cold_spans::shelve(sieve_);
      if (finished && ++sifted_class_ < heap::kClassCount) continue;
      if (finished) {
        if (sifted_heap_ == nullptr) return true;
        sifted_heap_ = sifted_heap_->next_registered;
        sifted_class_ = 1;
      }
      if (!has_time()) return false;
    }
  }

  bool review() {
    const cold_spans::Review terms{.gauges = &context_.gauges,
                                   .now = static_cast<uint32_t>(context_.now),
                                   .patience = static_cast<uint32_t>(patience()),
                                   .may_release = is_enabled(),
                                   .may_merge = may_merge(),
                                   .audit = auditing_,
                                   .retries_left = &retries_left_};
    for (size_t reviewed = 1; *cursor_ != nullptr; ++reviewed) {
      if (reviewed % 64 == 0 && !has_time()) return false;
      if (!cold_spans::review(cursor_, terms)) continue;
      ready_spans_ += (*cursor_)->stage == ColdSpan::kReady ? 1 : 0;
      hashed_spans_ += (*cursor_)->stage == ColdSpan::kHashed ? 1 : 0;
      cursor_ = &(*cursor_)->next;
    }
    tidy_images(auditing_);
    cursor_ = cold_spans::first();
    if (ready_spans_ < kLeastReadySpans || context_.now < retry_at_) ready_spans_ = 0;
    return true;
  }

  void merge() {
    if (!may_merge() || ready_spans_ == 0) {
      phase_ = Phase::kEnding;
    } else if (!has_batch_) {
      start_batch();
    }
    if (!has_batch_ || phase_ == Phase::kEnding) return;

    const images::Readiness readiness = images::poll(merge_batch->image());
    if (readiness == images::Readiness::kWaiting &&
        context_.now < batch_began_ + kLongestImageWrite) {
      return;
    }
    if (readiness != images::Readiness::kReady)
      return give_up(CompactionState::kNoBacking, kRetrySoon);
    if (!pacer_.is_due()) return;
    const MergeBatch::Step step = merge_batch->step(context_.gauges);
    if (step.out_of_mappings) return give_up(CompactionState::kOutOfMappings, kRetryRarely);
    note_pause(step.pause);
    if (step.pinned) return give_up(CompactionState::kMemoryPinned, kRetrySoon);
    if (merge_batch->is_done()) end_batch();
  }

  // It may also leave that to a later round.
  void start_batch() {
    while (*cursor_ != nullptr && (*cursor_)->stage != ColdSpan::kReady)
      cursor_ = &(*cursor_)->next;
    if (*cursor_ == nullptr) {
      phase_ = Phase::kEnding;
      return;
    }
    if (context_.now >= count_again_at_) count_mappings();
    if (service::memory_may_be_pinned.get() || os::OldPages::has_unruly_writer.get() ||
        context_.gauges.has_locked_or_pinned_pages()) {
      return give_up(CompactionState::kMemoryPinned, kRetrySoon);
    }
    // No image is built until a pause has been seen to work.
    if (!pacer_.works()) {
      if (!pacer_.is_due()) return;
      return note_pause(os::pause::run([](void*) {}, nullptr, service::worker_thread.id()));
    }
    if (merge_batch == nullptr) merge_batch = heap::metadata::create<MergeBatch>();
    if (merge_batch == nullptr) return give_up(CompactionState::kNoBacking, kRetrySoon);

    // Mappings slow a fork down, so more than two a span come only out of the first third.
    const size_t budget = context_.max_mappings / 8 * 3;
    const size_t left = excess(budget, mapping_count_);
    const size_t spans = ready_spans_ + hashed_spans_;
    const MergeBatch::Limits limits{
        // The image is in RAM before the pages that it replaces have left.
        .image_pages = clamp<uint64_t>(context_.pressure.room_bytes() / 8 / os::page_bytes(),
                                       kFewestImagePages, policy::ImagePlan::kUsualPages),
        .mappings = left,
        .mappings_per_span =
            max(min<size_t>(left / spans, 2), excess(budget / 3, mapping_count_) / spans),
        .may_use_disk = spill::may_evict(context_)};
    const MergeBatch::Start start = merge_batch->start(*cursor_, limits);
    ready_spans_ = max<size_t>(excess(ready_spans_, merge_batch->span_count()), 1);
    if (start == MergeBatch::Start::kOutOfMappings) {
      count_again_at_ = 0;
      return give_up(CompactionState::kOutOfMappings, kRetrySoon);
    }
    if (start == MergeBatch::Start::kNoBacking) {
      return give_up(CompactionState::kNoBacking, kRetrySoon);
    }
    has_batch_ = start == MergeBatch::Start::kStarted;
    batch_began_ = context_.now;
    if (has_batch_) mapping_count_ += merge_batch->mappings_added();
  }

  void end_batch() {
    if (!has_batch_) return;
    merge_batch->finish(context_.now);
    has_batch_ = false;
    tidy_images(false);
  }

  void count_mappings() {
    const Millis began = os::monotonic_ms();
    mapping_count_ = take_mapping_census(context_.maps);
    counted_at_ = context_.now;
    count_again_at_ = began + min(40 * (os::monotonic_ms() - began), kSecond);
  }

  void note_pause(const os::pause::Result& pause) {
    long_pauses_ += pause.stood_still_ns >= abi::kLongPauseNs ? 1 : 0;
    if (pause.outcome == Outcome::kDone) state_ = CompactionState::kReady;
    if (pacer_.note(pause, kRunsPerPause)) return;
    if (pause.outcome == Outcome::kForbidden) {
      return give_up(CompactionState::kPauseForbidden, kRetryRarely);
    }
    give_up(pause.outcome == Outcome::kUnsafe ? CompactionState::kPauseUnsafe
                                              : CompactionState::kPauseSlow,
            kRetrySoon);
  }

  void give_up(CompactionState state, Millis retry_after) {
    state_ = state;
    retry_at_ = context_.now + retry_after;
    phase_ = Phase::kEnding;
  }

  void tidy_images(bool recount) const {
    images::tidy(context_.now, spill::may_evict(context_) ? context_.evict_after : os::kForever,
                 recount);
  }

  Context& context_;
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
  os::pause::Pacer pacer_;
  Millis batch_began_ = 0;
  Millis retry_at_ = 0;
  size_t mapping_count_ = 0;
  Millis counted_at_ = 0;
  Millis count_again_at_ = 0;

  uint64_t long_pauses_ = 0;
};

OAKUM_TABLE PerKeeper<Compactor> compactor;

}  // namespace

constinit const Feature compaction::feature{
    .start = [](Context& context) { compactor.build(context); },
    .run = [](Context&) { return compactor->run(); },
    .count_holdings =
        [](Holdings& holdings) {
          const images::Usage images = images::usage();
          holdings.cache_bytes += images.cache_bytes;
          holdings.shared_memory_bytes += images.memory_bytes;
          holdings.has_shared_memory |= images.any_in_memory;
        },
    .describe = [](const Context&, Figures& figures) { compactor->describe(figures); }};

}  // namespace oakum
