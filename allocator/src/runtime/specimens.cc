#include "runtime/specimens.h"

#include "heap/arena.h"
#include "heap/page_heap.h"
#include "os/pause_notes.h"
#include "runtime/sampling.h"
#include "runtime/service.h"
#include "runtime/settings.h"
#include "sites/site_table.h"

namespace oakum::runtime {

abi::UsageChunk Specimen::chunk(uint64_t now_ns) const {
  abi::UsageChunk chunk{};
  chunk.site = entry->index;
  chunk.flags = (ended_ns != 0 ? abi::kChunkFreed : 0) | (was_outgrown ? abi::kChunkOutgrown : 0);
  chunk.weight = weight;
  chunk.bytes = bytes;
  chunk.born_ns = born_ns;
  chunk.ended_ns = ended_ns != 0 ? ended_ns : now_ns;
  sightings.describe(chunk);
  return chunk;
}

namespace specimens {

Table* table;
Published<bool> is_allowed;
constinit Published<size_t> sample_interval_bytes{sites::kSparseIntervalBytes};

namespace {

namespace rules = policy::specimens;

constexpr size_t kMostFreedBytes = 4 * kMiB;

Published<size_t> bulky_freed_bytes;   // written under sites::lock
std::atomic<size_t> grown_since_free;  // only paces make_room
os::Bell closed_bell;

size_t bulk_of(const Specimen& specimen) {
  return specimen.cell.bytes >= rules::kBulkyBytes ? specimen.cell.bytes : 0;
}

Specimen& specimen_of(const heap::Span* span) {
  return table->all[static_cast<const heap::LargeSpan*>(span)->specimen - 1];
}

// The lowest vacant cell of the right size is best, since it is the cheapest to look at. One of
// another size is the last resort.
Specimen* find_place(size_t cell_bytes) {
  Specimen* fitting = nullptr;
  Specimen* empty = nullptr;
  Specimen* other = nullptr;
  for (Specimen& specimen : table->all) {
    if (specimen.state == Specimen::kEmpty && empty == nullptr) empty = &specimen;
    if (specimen.state != Specimen::kVacant || specimen.cell.start == table->in_hand) continue;
    if (specimen.cell.bytes != cell_bytes) {
      if (other == nullptr || specimen.cell.bytes > other->cell.bytes) other = &specimen;
    } else if (fitting == nullptr || specimen.cell.start < fitting->cell.start) {
      fitting = &specimen;
    }
  }
  if (fitting != nullptr) return fitting;
  return empty != nullptr ? empty : other;
}

// Leaves it empty on failure, and otherwise vacant and all zeroes.
bool furnish(Specimen& place, size_t cell_bytes) {
  Cell cell = place.cell;
  if (place.state == Specimen::kVacant && cell.bytes == cell_bytes) {
    if (!specimen_zone::renew(cell)) cell = {};
  } else {
    if (place.state == Specimen::kVacant) specimen_zone::unmap(cell);
    cell = specimen_zone::map(cell_bytes, table->in_hand);
  }
  place = {};
  place.cell = cell;
  place.state = cell.start != 0 ? Specimen::kVacant : Specimen::kEmpty;
  return cell.start != 0;
}

// Wakes a keeper that would otherwise sleep through the specimen's youth.
void ask_for_look(uint64_t now_ns) {
  if (table->next_look_ns.get() < now_ns + 10 * rules::kShortestLookNs) return;
  if (table->budget.looking.left_ns() <= 0) return;
  table->next_look_ns.set(now_ns);
  heap::arena::keeper_bell.ring();
}

rules::Candidate candidate_of(const sites::Site& site, const usage_log::Entry* entry,
                              const sampling::Request& request, uint64_t stands_for) {
  const uint64_t allocated = site.allocated_bytes() + stands_for;
  rules::Candidate candidate{
      .bytes = request.slot_bytes,
      .is_fresh = request.fresh,
      .heap_bytes = max(service::fast_heap_bytes(), service::kStartAfterGrowthBytes),
      .places = settings.usage_file.empty() ? rules::places_for(service::fast_heap_bytes())
                                            : rules::kMost,
      .places_used = table->places_used,
      .memory_is_short = heap::arena::near_target.get(),
      .log_is_full = usage_log::current->count == usage_log::kMostSites,
      .live_bytes = site.live_bytes() + stands_for,
      .allocated_bytes = allocated,
      .unrepresented_bytes = allocated,
      .since_last_ns = 0,
      .taken = 0,
      .freed = 0,
      .held = 0,
      .is_growing = site.growth.growing && site.growth.mature};
  if (entry == nullptr) return candidate;
  candidate.live_bytes = max(candidate.live_bytes, entry->logged_live_bytes);
  candidate.allocated_bytes = entry->sampled_bytes;
  candidate.unrepresented_bytes = entry->unrepresented_bytes;
  // The keeper's clock will do for this, and costs no system call.
  candidate.since_last_ns = excess(usage_log::current->followed_ns, entry->taken_ns);
  candidate.taken = entry->taken;
  candidate.freed = entry->freed;
  candidate.held = entry->held;
  return candidate;
}

// The rest need the lock.
void note_end(Specimen& specimen) {
  specimen.ended_ns = usage_log::now_ns();
  // A site's first small one is on the house, or a busy start would leave a debt for minutes.
  const bool is_first = specimen.entry->freed++ == 0;
  if (is_first && bulk_of(specimen) == 0 && usage_log::current->count < usage_log::kMostSites)
    return;
  const bool was_recycled = specimen.cell.bytes <= heap::page_heap::kMaxRunBytes;
  const size_t pages = was_recycled ? specimen.bytes / os::page_bytes() : 0;
  int64_t& spent_ns =
      bulk_of(specimen) != 0 ? table->budget.pages.spent_ns : table->budget.taking.spent_ns;
  spent_ns += rules::kTakeNs + static_cast<int64_t>(pages) * rules::kFreshPageNs;
}

void log_finished(Specimen& specimen) {
  usage_log::add(*specimen.entry, specimen.chunk(specimen.ended_ns));
  --specimen.entry->held;
  --table->places_used;
  specimen.entry = nullptr;
}

void pay_for_sample() {
  const size_t interval = sample_interval_bytes.get();
  if (interval == sites::kSparseIntervalBytes) return;
  int64_t& spent_ns = table->budget.sampling.spent_ns;
  spent_ns += rules::kSampleNs;
  if (table->budget.sampling.left_ns() > 0) return;
  sample_interval_bytes.set(min(2 * interval, sites::kSparseIntervalBytes));
  spent_ns /= 2;
}

}  // namespace

bool is_watching() {
  return is_allowed.get() && !service::memory_is_locked.get() &&
         !os::pause::notes.installed_filter.get();
}

void sample_more_if_affordable() {
  if (settings.usage_file.empty() || table->budget.sampling.spent_ns != 0) return;
  sample_interval_bytes.set(
      max(sample_interval_bytes.get() / 2, sites::dense_interval_for(service::fast_heap_bytes())));
}

// Out of line, like the others that malloc calls, to keep its deepest paths' frames small.
OAKUM_NOINLINE void* try_take(sites::Site& site, const sampling::Request& request,
                              double probability) {
  const size_t slot_bytes = request.slot_bytes;
  if (table != nullptr) pay_for_sample();
  if (!is_watching()) return nullptr;
  usage_log::Entry* entry = usage_log::find(site);
  const auto stands_for = static_cast<uint64_t>(static_cast<double>(slot_bytes) / probability);
  if (entry != nullptr) {
    entry->sampled_bytes += stands_for;
    entry->unrepresented_bytes += stands_for;
  }
  const rules::Candidate candidate = candidate_of(site, entry, request, stands_for);
  if (!rules::should_take(candidate, table->budget)) return nullptr;

  if (entry == nullptr) entry = usage_log::enter(site, stands_for);
  const size_t cell_bytes = round_up(slot_bytes, heap::kSliceBytes);
  Specimen* specimen = entry != nullptr ? find_place(cell_bytes) : nullptr;
  if (specimen == nullptr || !furnish(*specimen, cell_bytes) ||
      !heap::large::adopt(specimen->cell.start, slot_bytes, specimen - table->all + 1)) {
    // So that failures are rationed too.
    if (entry != nullptr) ++entry->freed;
    table->budget.taking.spent_ns += rules::kTakeNs;
    table->budget.pages.spent_ns += rules::kTakeNs;
    return nullptr;
  }
  specimen->state = Specimen::kLive;
  specimen->entry = entry;
  specimen->weight =
      static_cast<double>(candidate.unrepresented_bytes) / static_cast<double>(slot_bytes);
  specimen->bytes = request.bytes;
  specimen->born_ns = entry->taken_ns = usage_log::now_ns();
  entry->unrepresented_bytes = 0;
  ++entry->taken;
  ++entry->held;
  ++table->places_used;
  ask_for_look(specimen->born_ns);
  return pointer_to(specimen->cell.start);
}

OAKUM_NOINLINE void release(heap::Span* span) {
  Specimen& specimen = specimen_of(span);
  sampling::forget(span->start);
  heap::large::disown(static_cast<heap::LargeSpan*>(span));
  bool waits = false;
  bool is_urgent = false;
  {
    const os::Guard guard(sites::lock);
    note_end(specimen);
    // Sampling is off wherever there is no keeper.
    waits = service::switches.get()->sampling.get() && is_watching();
    if (bulk_of(specimen) != 0) {
      grown_since_free.store(0, kRelaxed);
      is_urgent = bulky_freed_bytes.get() + bulk_of(specimen) > kMostFreedBytes;
      waits &= !specimen.was_outgrown && !heap::arena::near_target.get() &&
               (!is_urgent || specimen.sightings.is_quiet());
    }
    specimen.state = waits ? Specimen::kFreed : Specimen::kClosing;
    bulky_freed_bytes.add(bulk_of(specimen));
  }
  if (!waits) return close(specimen, false);
  if (is_urgent) heap::arena::keeper_bell.ring();
}

OAKUM_NOINLINE bool resize_in_place(heap::Span* span, size_t bytes) {
  const bool is_small = span->slot_bytes <= heap::kMaxSmallBytes;
  if (is_small ? !heap::keeps_its_slot(bytes, span->slot_bytes)
               : bytes <= heap::kMaxSmallBytes || bytes > span->bytes()) {
    return false;
  }
  const size_t slot_bytes = is_small ? span->slot_bytes : heap::large_bytes_for(bytes);
  const size_t kept = round_up(slot_bytes, heap::kSliceBytes);
  const bool shrinks = kept < span->bytes();
  Specimen& specimen = specimen_of(span);
  // First, so that a scan never finds the object reaching beyond its mapping.
  heap::large::resize_adopted(static_cast<heap::LargeSpan*>(span), slot_bytes);
  const bool is_shorter = shrinks && specimen_zone::shorten(specimen.cell, kept);
  const os::Guard guard(sites::lock);
  if (is_shorter) specimen.cell.bytes = kept;
  specimen.bytes = bytes;
  sites::Site* site = shrinks ? sites::table::remove_sample(span->start).site : nullptr;
  if (site != nullptr) sites::table::add_sample(site, span->start, slot_bytes, 1);
  return true;
}

OAKUM_NOINLINE bool prepare_to_move(heap::Span* span, size_t bytes) {
  Specimen& specimen = specimen_of(span);
  const bool is_remapped = span->bytes() > heap::page_heap::kMaxRunBytes && bytes > span->bytes() &&
                           span->bytes() == specimen.cell.bytes;
  const os::Guard guard(sites::lock);
  specimen.sightings.note_copy();
  specimen.was_outgrown = bytes > specimen.bytes;
  if (!is_remapped) return false;
  note_end(specimen);
  log_finished(specimen);
  specimen_zone::trim(specimen.cell);
  heap::large::naturalize(static_cast<heap::LargeSpan*>(span));
  specimen = {};
  return true;
}

void make_room() {
  if (OAKUM_LIKELY(!holds_much_freed())) return;
  for (Specimen& specimen : table->all) {
    {
      const os::Guard guard(sites::lock);
      if (specimen.state != Specimen::kFreed || bulk_of(specimen) == 0) continue;
      specimen.state = Specimen::kClosing;
    }
    close(specimen, false);
  }
}

void note_heap_growth(size_t bytes) {
  if (holds_much_freed() && grown_since_free.fetch_add(bytes, kRelaxed) + bytes > kMostFreedBytes) {
    make_room();
  }
}

void make_all_room() {
  make_room();
  closed_bell.wait_until([] { return !holds_much_freed(); }, kSecond);
  unmap_vacant(~uint64_t{0}, false);
}

void unmap_vacant(uint64_t freed_before_ns, bool small_ones_too) {
  const os::Guard guard(sites::lock);
  if (table == nullptr) return;
  for (Specimen& specimen : table->all) {
    if (specimen.state == Specimen::kVacant && specimen.ended_ns < freed_before_ns &&
        (small_ones_too || bulk_of(specimen) != 0)) {
      specimen_zone::unmap(specimen.cell);
      specimen.state = Specimen::kEmpty;
    }
  }
}

bool holds_much_freed() { return bulky_freed_bytes.get() > kMostFreedBytes; }

void leave_alone(const void* start, size_t bytes) {
  const uintptr_t address = address_of(start);
  if (!specimen_zone::contains(address) || os::locks_entered != 0 || !service::is_own_process()) {
    return;
  }
  const os::Guard guard(sites::lock);
  if (table == nullptr) return;
  for (Specimen& specimen : table->all) {
    if (specimen.state == Specimen::kLive && address < specimen.cell.high() &&
        address + bytes > specimen.cell.start) {
      specimen.sightings.go_blind();
    }
  }
}

// The thread that was closing one did not come along. Its cell may be gone already, or be another's
// by now, so it is left as it is, like any object that was being freed.
void forget_in_child() {
  if (table == nullptr) return;
  for (Specimen& specimen : table->all) {
    if (specimen.state != Specimen::kClosing) continue;
    specimen.sightings.note_unseen_end();
    log_finished(specimen);
    bulky_freed_bytes.subtract(bulk_of(specimen));
    specimen = {};
  }
}

OAKUM_NOINLINE void close(Specimen& specimen, bool had_last_look) {
  const Cell cell = specimen.cell;
  // As for any other object of its size.
  const bool may_stay = cell.bytes <= heap::page_heap::kMaxRunBytes;
  // If it was freed only just now, a program that walks a list of blocks may yet read its start.
  const size_t spared = had_last_look && bulk_of(specimen) == 0 ? 0 : os::page_bytes();
  // Locked pages cannot be dropped.
  const bool stays =
      may_stay && os::advise(cell.start + spared, cell.bytes - spared, MADV_DONTNEED);
  if (!stays) specimen_zone::unmap(cell);
  const os::Guard guard(sites::lock);
  if (!had_last_look) specimen.sightings.note_unseen_end();
  log_finished(specimen);
  bulky_freed_bytes.subtract(bulk_of(specimen));
  specimen.state = stays ? Specimen::kVacant : Specimen::kEmpty;
  if (bulk_of(specimen) != 0) closed_bell.ring();
}

}  // namespace specimens
}  // namespace oakum::runtime
