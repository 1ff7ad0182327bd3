#include "reclaim/reclaim_verdict.h"

#include "base/bitmap.h"
#include "reclaim/leak_trials.h"
#include "service/settings.h"

namespace oakum::reclaim {
namespace {

const heap::WatchedSpan* watched_span_of(const scan::Block& block) {
  const heap::WatchedSpan* span = block.pooled();
  return span != nullptr && span->pool->backing->is_file ? span : nullptr;
}

// What is known of a block that has an unreachable object, or that had one.
struct Finding {
  const scan::Block* block;
  const uint64_t* candidates;  // the objects that this scan may free; null for none
  size_t first_word;           // of its unreachable objects, before more was marked
  uint64_t held_bytes;
};

class Findings {
 public:
  // False if memory is short.
  bool gather(const scan::HeapMap& heap, Millis now) {
    for (const scan::Block& block : heap) {
      const heap::WatchedSpan* span = watched_span_of(block);
      bool is_news = span != nullptr && (span->suspects != nullptr ||
                                         span->refill != heap::WatchedSpan::Refill::kAsUsual);
      for (size_t word = 0; word < block.words(); ++word)
        is_news |= block.bits[word].unreachable() != 0;
      if (!is_news) continue;
      const uint64_t* candidates =
          span != nullptr && is_eligible(span, now) ? span->suspects : nullptr;
      has_candidates_ |= candidates != nullptr;
      findings_.push_back({&block, candidates, unreachable_.size(), 0});
      for (size_t word = 0; word < block.words(); ++word) {
        unreachable_.push_back(block.bits[word].unreachable());
      }
    }
    return !findings_.is_incomplete() && !unreachable_.is_incomplete();
  }

  // An unreachable object that is to stay may be in use through a hidden pointer, and then so may
  // all that it points to. They all count as marked at first, so that each block is charged only
  // with the candidates that it reaches.
  void mark_from_what_stays(scan::Marker& marker) {
    if (!has_candidates_) return;
    for (const Finding& finding : findings_) {
      for (size_t word = 0; word < finding.block->words(); ++word) {
        finding.block->bits[word].marked |= staying(finding, word);
      }
    }
    for (Finding& finding : findings_) {
      const scan::Block& block = *finding.block;
      for (size_t word = 0; word < block.words(); ++word) {
        block.bits[word].marked &= ~staying(finding, word);
        for (const size_t slot : SetBits{staying(finding, word), word * 64}) {
          marker.add_root(block.address_of_slot(slot));
        }
      }
      const uint64_t marked_before = marker.marked_bytes();
      marker.catch_up();
      finding.held_bytes = marker.marked_bytes() - marked_before;
    }
    marker.finish();
  }

  void send(scan::VerdictWriter& verdict) const {
    ClassVerdict classes{};
    for (const Finding& finding : findings_) {
      if (finding.block->pooled() != nullptr) continue;
      classes.held_bytes[finding.block->span->size_class] += finding.held_bytes;
    }
    verdict.send(kClasses, classes);
    for (const Finding& finding : findings_) {
      uint64_t any = 0;
      for (size_t word = 0; word < finding.block->words(); ++word) any |= abandoned(finding, word);
      if (any != 0) verdict.send(kPremise, Premise{finding.block->span->start});
    }
    for (const Finding& finding : findings_) {
      if (watched_span_of(*finding.block) != nullptr) send_span(verdict, finding);
    }
  }

 private:
  uint64_t staying(const Finding& finding, size_t word) const {
    const uint64_t unreachable = unreachable_[finding.first_word + word];
    return finding.candidates != nullptr ? unreachable & ~finding.candidates[word] : unreachable;
  }

  static uint64_t abandoned(const Finding& finding, size_t word) {
    if (finding.candidates == nullptr) return 0;
    return finding.candidates[word] & finding.block->bits[word].unreachable();
  }

  void send_span(scan::VerdictWriter& verdict, const Finding& finding) const {
    const heap::WatchedSpan* span = finding.block->pooled();
    const size_t words = span->bitmap_bytes() / sizeof(uint64_t);
    struct {
      SpanVerdict header;
      uint64_t bitmaps[2 * sizeof(heap::SlotSet) / sizeof(uint64_t)];
    } record{{span->start, finding.held_bytes}, {}};
    for (size_t word = 0; word < finding.block->words(); ++word) {
      record.bitmaps[word] = unreachable_[finding.first_word + word];
      record.bitmaps[words + word] = abandoned(finding, word);
    }
    verdict.send(kSpan, &record, sizeof record.header + 2 * span->bitmap_bytes());
  }

  scan::Array<Finding> findings_;
  scan::Array<uint64_t> unreachable_;
  bool has_candidates_ = false;
};

}  // namespace

bool is_eligible(const heap::WatchedSpan* span, Millis now) {
  const policy::SpanAge age{
      .since_last_allocation = static_cast<uint32_t>(now - span->filled_at.get()),
      .is_stale = span->pages.stale * os::page_bytes() == span->bytes()};
  const auto* site = static_cast<const sites::Site*>(span->pool->site);
  return !span->pool->hides_pointers.get() &&
         policy::is_eligible(age, leak_trials::losses.of(site), settings.stale_after, now);
}

void write_verdict(scan::Marker& marker, scan::VerdictWriter& verdict, Millis now) {
  Findings findings;
  if (!findings.gather(marker.heap(), now)) return;
  findings.mark_from_what_stays(marker);
  findings.send(verdict);
}

}  // namespace oakum::reclaim
