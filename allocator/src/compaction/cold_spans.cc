#include "compaction/cold_spans.h"

#include "heap/marks.h"
#include "heap/shared_spans.h"
#include "spill/slice_table.h"

namespace oakum::cold_spans {
namespace {

constexpr uint8_t kMostPatienceDoublings = kEager ? 1 : 6;

ColdSpan* records;
Tally books;

// Every change to a record is bracketed by count(cold, -1) and count(cold, +1).
void count(const ColdSpan& cold, int64_t sign) {
  books.pages_without_ram += sign * size_of(cold.shared | cold.released);
  books.shared_pages += sign * size_of(cold.shared);
  books.mappings += sign * cold.runs();
  if ((cold.shared | cold.released) == 0) return;
  const size_t slot_bytes = heap::slot_bytes_of(cold.size_class);
  books.record_bytes += sign * (sizeof cold + heap::kSliceBytes / slot_bytes / 8);
  if (cold.shared == 0) return;
  const size_t live_bytes = cold.counted_slots * slot_bytes;
  books.merged_live_bytes += sign * live_bytes;
  books.shared_live_bytes +=
      sign * (live_bytes * size_of(cold.shared) / (pages_per_slice() - size_of(cold.released)));
}

ColdSpan* add_record(heap::Span* span, uint32_t now) {
  auto* cold = heap::metadata::create<ColdSpan>();
  if (cold == nullptr) return nullptr;
  cold->start = span->start;
  cold->size_class = span->size_class;
  cold->looked_at = now;
  cold->next = records;
  records = cold;
  ++books.spans;
  return cold;
}

void stop_sharing(ColdSpan& cold, PageSet pages) {
  for (const size_t page : SetBits{pages & cold.shared}) {
    images::drop_reader(*cold.image, cold.image_page(page));
    cold.shared &= ~(1U << page);
  }
}

void leave_image(ColdSpan& cold) {
  if (cold.image == nullptr) return;
  stop_sharing(cold, cold.shared);
  images::drop_user(*cold.image);
  cold.image = nullptr;
}

// True if the span is dead, or is back in use and maps no image.
bool let_go(ColdSpan& cold) {
  if (cold.watched) {
    if (!cold.is_dead()) return false;
    // Its range may have been unmapped since, which clears the tag.
    if (cold.image != nullptr && heap::page_map::tag_of(cold.start) == heap::page_map::kFreed &&
        arena::range_containing(cold.start, heap::kSliceBytes) != nullptr) {
      os::replace_with_anonymous(cold.start, heap::kSliceBytes, PROT_READ | PROT_WRITE);
    }
    return true;
  }
  if (cold.shelved.load()) return false;
  const os::Guard guard(heap::shelf::lock);
  if (cold.is_dead()) return true;
  if (cold.image != nullptr) return false;
  static_cast<heap::SmallSpan*>(cold.span)->ticket.store(nullptr, kRelease);
  return true;
}

struct Residence {
  PageSet own;     // private, in RAM or in swap
  PageSet forked;  // of those, the ones that a relative has too
  bool known;
};

Residence ask_kernel(const ColdSpan& cold, size_t pages, const os::MemoryGauges& gauges) {
  uint64_t entries[64];
  Residence residence{0, 0, gauges.read_page_map(cold.start, pages, entries)};
  for (size_t page = 0; residence.known && page < pages; ++page) {
    if (!os::MemoryGauges::is_anonymous(entries[page])) continue;
    residence.own |= PageSet{1} << page;
    if (!os::MemoryGauges::is_exclusive(entries[page])) residence.forked |= PageSet{1} << page;
  }
  return residence;
}

void release_pages(ColdSpan& cold, PageSet pages) {
  for_each_set_run(&pages, 64, [&](size_t page, size_t count) {
    if (os::advise(cold.start + page * os::page_bytes(), count * os::page_bytes(), MADV_DONTNEED)) {
      assign_bits(&cold.released, page, count, true);
    }
  });
}

// The program may be writing meanwhile, which is just what this is meant to notice.
__attribute__((no_sanitize("thread"))) uint8_t hash_of(uintptr_t page,
                                                       const policy::PageMask& mask) {
  uint64_t hash = 0;
  for_each_stretch(
      mask, [&](size_t offset, size_t bytes) __attribute__((no_sanitize("thread"))) {
        for (size_t end = offset + bytes; offset < end; offset += sizeof(uint64_t)) {
          hash = (hash << 7 | hash >> 57) * 5 + *pointer_to<const volatile uint64_t>(page + offset);
        }
      });
  return mix_bits(hash);
}

// A merge must be worth a mapping, and a second merge has to undo a good deal of splitting.
bool is_worth_merging(const ColdSpan& cold, const LiveSlots& slots, PageSet live,
                      const Residence& residence) {
  const size_t own = size_of(live & residence.own);
  const size_t least = cold.image != nullptr ? cold.copied_pages + (size_of(live) + 3) / 4
                                             : min<size_t>(2, pages_per_slice());
  return slots.span->slices == 1 && slots.span->slot_bytes < os::page_bytes() && own >= least &&
         !cold.is_left_alone();
}

// A span is ready once most of its own pages are the same at two looks.
void look(ColdSpan& cold, const LiveSlots& slots, PageSet live, const Residence& residence) {
  policy::PageMask masks[ColdSpan::kMaxPages];
  if (!is_worth_merging(cold, slots, live, residence) ||
      !policy::can_merge(slots.describe(masks))) {
    return pass_over(cold);
  }
  const PageSet own = live & residence.own;
  cold.hot = 0;
  for (const size_t page : SetBits{own}) {
    const uint8_t hash = hash_of(cold.start + page * os::page_bytes(), masks[page]);
    if (hash != cold.hashes[page]) cold.hot |= 1U << page;
    cold.hashes[page] = hash;
  }
  const bool is_first_look = cold.stage == ColdSpan::kPassedOver;
  if (!is_first_look) pass_over(cold);
  const bool is_quiet = !is_first_look && 2 * size_of(cold.hot) <= size_of(own);
  cold.stage = is_quiet ? ColdSpan::kReady : ColdSpan::kHashed;
}

// Merging pages that a relative shares would take more RAM than it gave back. Most relatives soon
// exit, so each pass tries a few such spans again, and goes on to the rest if those are free.
bool is_look_due(const ColdSpan& cold, const Review& review) {
  if (cold.awaits_relative && *review.retries_left != 0) return true;
  const uint8_t doublings = cold.awaits_relative ? kMostPatienceDoublings : cold.patience_doublings;
  return review.now - cold.looked_at >= uint64_t{review.patience} << doublings;
}

void examine(ColdSpan& cold, const Review& review, bool resting, bool look_is_due) {
  const size_t pages = heap::span_slices_of(cold.size_class) * pages_per_slice();
  const Residence residence = ask_kernel(cold, pages, *review.gauges);
  books.split_pages_total += size_of(cold.shared & residence.own);
  stop_sharing(cold, residence.own);
  cold.released &= ~residence.own;

  const os::Guard guard(*cold.lock());
  LiveSlots slots{};
  if (!resting || !cold.read_slots(slots)) {
    if (!cold.watched) cold.released = 0;
    cold.stage = ColdSpan::kPassedOver;
    return;
  }
  const PageSet live = slots.pages();
  cold.released = (cold.released | cold.shared) & ~live;
  stop_sharing(cold, ~live);
  if (review.may_release) {
    PageSet carved = 0;
    assign_bits(&carved, 0, slots.carved * slots.span->slot_bytes / os::page_bytes(), true);
    release_pages(cold, (residence.known ? residence.own : carved & ~cold.released) & ~live);
  }
  if (!look_is_due) return;
  cold.looked_at = review.now;
  cold.awaits_relative = (live & residence.forked) != 0;
  if (!cold.awaits_relative) return look(cold, slots, live, residence);
  *review.retries_left = excess(*review.retries_left, 1);
  if (cold.stage == ColdSpan::kReady) cold.stage = ColdSpan::kHashed;
}

bool is_sparse_and_detached(const arena::SpillRange& range, const SliceRecord& slice,
                            const heap::WatchedSpan* span) {
  if (slice.is_cold || slice.age.phase != policy::Phase::kDetached || span == nullptr) return false;
  const os::Guard guard(span->pool->lock);
  // Slots that were never used are promised to be zero.
  return span->size_class != heap::kLargeClass && span->slices == 1 &&
         span->bump == span->capacity && 4 * span->live <= 3 * span->capacity &&
         is_wholly_private(range, slice);
}

}  // namespace

const Tally& tally() { return books; }
void reset_totals() { books.merged_pages_total = books.split_pages_total = 0; }
ColdSpan** first() { return &records; }

void shelve(heap::Sieve& sieve) {
  for (heap::SmallSpan* span : std::span(sieve.caught, sieve.caught_count)) {
    auto* cold = static_cast<ColdSpan*>(span->ticket.load(kRelaxed));
    if (cold == nullptr) cold = add_record(span, sieve.now);
    if (cold == nullptr || !heap::shelf::put(span, cold)) {
      heap::shared_spans::give(span);
    } else {
      cold->was_resting = false;
    }
  }
  sieve.caught_count = 0;
}

void find_watched(uint32_t now) {
  for (const arena::SpillRange& range : arena::used_ranges()) {
    SliceTable* table = SliceTable::of(range);
    for (size_t slice = 0; table != nullptr && slice < table->slice_count; ++slice) {
      if (!table->groups[slice / kGroupSlices].has_detached) {
        slice |= kGroupSlices - 1;
        continue;
      }
      heap::WatchedSpan* span = span_at(range, slice);
      if (!is_sparse_and_detached(range, table->slices[slice], span)) continue;
      ColdSpan* cold = add_record(span, now);
      if (cold == nullptr) return;
      cold->span = span;
      cold->watched = table->slices[slice].is_cold = true;
    }
  }
}

bool review(ColdSpan** link, const Review& review) {
  ColdSpan& cold = **link;
  count(cold, -1);
  if (let_go(cold)) {
    leave_image(cold);
    *link = cold.next;
    heap::metadata::destroy(&cold);
    --books.spans;
    return false;
  }
  // One whose adoption was cut short is left alone, and may still map its image.
  if (heap::marks::has(heap::Mark::kAdopted, cold.start) &&
      !heap::marks::has(heap::Mark::kLeftAlone, cold.start))
    leave_image(cold);
  bool resting = cold.shelved.load();
  if (cold.watched) {
    const auto* span = static_cast<const heap::WatchedSpan*>(cold.span);
    const os::Guard guard(span->pool->lock);
    cold.live_slots.set(span->live);
    resting = review.now - span->filled_at.get() >= review.patience;
  }
  const uint16_t live_slots = cold.live_slots.get();
  const bool is_new = resting && !cold.was_resting;
  const bool look_is_due = review.may_merge && resting && (is_new || is_look_due(cold, review));
  if (is_new) {
    cold.stage = ColdSpan::kPassedOver;
    cold.patience_doublings = 0;
  }
  if (look_is_due || resting != cold.was_resting || live_slots != cold.counted_slots ||
      (review.audit && cold.shared != 0)) {
    examine(cold, review, resting, look_is_due);
  }
  cold.was_resting = resting;
  cold.counted_slots = live_slots;
  count(cold, +1);
  return true;
}

void record_merge(ColdSpan& cold, const Merge& merge) {
  count(cold, -1);
  books.merged_pages_total += size_of(merge.shared);
  if (merge.complete) leave_image(cold);  // otherwise its share of the old one is kept for good
  cold.image = merge.image;
  cold.shared = merge.shared;
  cold.run_pages = merge.run_pages;
  cold.copied_pages = merge.copied_pages;
  __builtin_memcpy(cold.run_offsets, merge.run_offsets, sizeof cold.run_offsets);
  ++cold.image->users;
  for (const size_t page : SetBits{cold.shared}) ++cold.image->readers[cold.image_page(page)];
  cold.stage = ColdSpan::kPassedOver;
  count(cold, +1);
}

void pass_over(ColdSpan& cold) {
  cold.stage = ColdSpan::kPassedOver;
  cold.patience_doublings = min<uint8_t>(cold.patience_doublings + 1, kMostPatienceDoublings);
}

}  // namespace oakum::cold_spans
