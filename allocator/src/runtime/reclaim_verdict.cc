#include "runtime/reclaim_verdict.h"

#include "policy/reclaim.h"
#include "runtime/settings.h"

namespace oakum::runtime::reclaim {
namespace {

const heap::WatchedSpan* watched_span_of(const scan::Block& block) {
  const heap::WatchedSpan* span = block.pooled();
  return span != nullptr && span->pool->source == nullptr ? span : nullptr;
}

// The objects that this scan may free; null for none.
const uint64_t* candidates_in(const scan::Block& block, Millis now) {
  const heap::WatchedSpan* span = watched_span_of(block);
  return span != nullptr && is_eligible(span, now) ? span->suspects : nullptr;
}

// An unreachable object that is to stay may be in use through a hidden pointer, and then so may all
// that it points to.
void mark_from_what_stays(scan::Marker& marker, Millis now) {
  for (const scan::Block& block : marker.heap()) {
    const uint64_t* candidates = candidates_in(block, now);
    for (size_t word = 0; word < block.words(); ++word) {
      uint64_t staying =
          block.bits[word].unreachable() & ~(candidates != nullptr ? candidates[word] : 0);
      for (; staying != 0; staying &= staying - 1) {
        marker.add_root(block.address_of_slot(word * 64 + __builtin_ctzll(staying)));
      }
    }
  }
  marker.finish();
}

void send_span(scan::VerdictWriter& verdict, const scan::Block& block, const uint64_t* unreachable,
               const uint64_t* candidates) {
  const heap::WatchedSpan* span = block.pooled();
  const size_t words = span->bitmap_bytes() / sizeof(uint64_t);
  struct {
    SpanVerdict header;
    uint64_t bitmaps[2 * sizeof(heap::SlotSet) / sizeof(uint64_t)];
  } record{{span->start}, {}};
  bool is_news = span->suspects != nullptr || span->refill != heap::WatchedSpan::Refill::kAsUsual;
  for (size_t word = 0; word < block.words(); ++word) {
    is_news |= unreachable[word] != 0;
    record.bitmaps[word] = unreachable[word];
    if (candidates != nullptr) {
      record.bitmaps[words + word] = candidates[word] & block.bits[word].unreachable();
    }
  }
  if (is_news) verdict.send(&record, sizeof record.header + 2 * span->bitmap_bytes());
}

}  // namespace

bool is_eligible(const heap::WatchedSpan* span, Millis now) {
  const policy::SpanAge age{
      .since_last_allocation = static_cast<uint32_t>(now - span->filled_at.get()),
      .is_stale = span->pages.stale * os::page_bytes() == span->bytes()};
  const auto* site = static_cast<const sites::Site*>(span->pool->site);
  return !span->pool->hides_pointers.get() &&
         policy::is_eligible(age, site->losses, settings.stale_after, now);
}

void write_verdict(scan::Marker& marker, scan::VerdictWriter& verdict, Millis now) {
  scan::Array<uint64_t> unreachable;
  bool has_candidates = false;
  for (const scan::Block& block : marker.heap()) {
    if (watched_span_of(block) == nullptr) continue;
    has_candidates |= candidates_in(block, now) != nullptr;
    for (size_t word = 0; word < block.words(); ++word) {
      unreachable.push_back(block.bits[word].unreachable());
    }
  }
  if (unreachable.is_incomplete()) return;
  if (has_candidates) mark_from_what_stays(marker, now);
  const uint64_t* next = unreachable.begin();
  for (const scan::Block& block : marker.heap()) {
    if (watched_span_of(block) == nullptr) continue;
    send_span(verdict, block, next, candidates_in(block, now));
    next += block.words();
  }
}

}  // namespace oakum::runtime::reclaim
