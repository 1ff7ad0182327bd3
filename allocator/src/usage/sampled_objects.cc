#include "usage/sampled_objects.h"

#include "heap/page_heap.h"
#include "os/program_notes.h"
#include "service/service.h"
#include "service/settings.h"
#include "sites/site_table.h"

namespace oakum {

abi::UsageChunk SampledObject::chunk(uint64_t now_ns) const {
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

namespace sampled_objects {

Table* table;
Published<bool> is_allowed;
constinit Published<size_t> sample_interval_bytes{sites::kSparseIntervalBytes};

namespace {

namespace rules = policy::sampled_objects;

constexpr size_t kMostFreedBytes = 4 * kMiB;

Published<size_t> bulky_freed_bytes;   // written under sites::lock
std::atomic<size_t> grown_since_free;  // only paces make_room
os::Event closed_event;

size_t bulk_of(const SampledObject& sampled) {
  return sampled.cell.bytes >= rules::kBulkyBytes ? sampled.cell.bytes : 0;
}

SampledObject& sampled_object_of(const heap::Span* span) {
  return table->all[static_cast<const heap::LargeSpan*>(span)->sampled_object - 1];
}

// The lowest vacant cell of the right size is best, since it is the cheapest to look at. One of
// another size is the last resort.
SampledObject* find_place(size_t cell_bytes) {
  SampledObject* fitting = nullptr;
  SampledObject* empty = nullptr;
  SampledObject* other = nullptr;
  for (SampledObject& sampled : table->all) {
    if (sampled.state == SampledObject::kEmpty && empty == nullptr) empty = &sampled;
    if (sampled.state != SampledObject::kVacant || sampled.cell.start == table->in_hand) continue;
    if (sampled.cell.bytes != cell_bytes) {
      if (other == nullptr || sampled.cell.bytes > other->cell.bytes) other = &sampled;
    } else if (fitting == nullptr || sampled.cell.start < fitting->cell.start) {
      fitting = &sampled;
    }
  }
  if (fitting != nullptr) return fitting;
  return empty != nullptr ? empty : other;
}

// Leaves it empty on failure, and otherwise vacant and all zeroes.
bool furnish(SampledObject& place, size_t cell_bytes) {
  Cell cell = place.cell;
  if (place.state == SampledObject::kVacant && cell.bytes == cell_bytes) {
    if (!sample_zone::renew(cell)) cell = {};
  } else {
    if (place.state == SampledObject::kVacant) sample_zone::unmap(cell);
    cell = sample_zone::map(cell_bytes, table->in_hand);
  }
  place = {};
  place.cell = cell;
  place.state = cell.start != 0 ? SampledObject::kVacant : SampledObject::kEmpty;
  return cell.start != 0;
}

// Wakes a keeper that would otherwise sleep through the sampled object's youth.
void ask_for_look(uint64_t now_ns) {
  if (table->next_look_ns.get() < now_ns + 10 * rules::kShortestLookNs) return;
  if (table->budget.looking.left_ns() <= 0) return;
  table->next_look_ns.set(now_ns);
  service::keeper_event.notify();
}

rules::Candidate candidate_of(const sites::Site& site, const usage_log::Entry* entry,
                              const sites::Request& request, uint64_t stands_for) {
  const uint64_t allocated = site.allocated_bytes() + stands_for;
  rules::Candidate candidate{
      .bytes = request.slot_bytes,
      .is_fresh = request.fresh,
      .heap_bytes = max(service::fast_heap_bytes(), service::kStartAfterGrowthBytes),
      .places = settings.usage_file.empty() ? rules::places_for(service::fast_heap_bytes())
                                            : rules::kMost,
      .places_used = table->places_used,
      .memory_is_short = service::switches.get()->near_target.get(),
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
void note_end(SampledObject& sampled) {
  sampled.ended_ns = usage_log::now_ns();
  // A site's first small one is on the house, or a busy start would leave a debt for minutes.
  const bool is_first = sampled.entry->freed++ == 0;
  if (is_first && bulk_of(sampled) == 0 && usage_log::current->count < usage_log::kMostSites)
    return;
  const bool was_recycled = sampled.cell.bytes <= heap::page_heap::kMaxRunBytes;
  const size_t pages = was_recycled ? sampled.bytes / os::page_bytes() : 0;
  int64_t& spent_ns =
      bulk_of(sampled) != 0 ? table->budget.pages.spent_ns : table->budget.taking.spent_ns;
  spent_ns += rules::kTakeNs + static_cast<int64_t>(pages) * rules::kFreshPageNs;
}

void log_finished(SampledObject& sampled) {
  usage_log::add(*sampled.entry, sampled.chunk(sampled.ended_ns));
  --sampled.entry->held;
  --table->places_used;
  sampled.entry = nullptr;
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
  return is_allowed.get() && !service::memory_is_locked.get() && !os::notes.installed_filter.get();
}

void sample_more_if_affordable() {
  if (settings.usage_file.empty() || table->budget.sampling.spent_ns != 0) return;
  sample_interval_bytes.set(
      max(sample_interval_bytes.get() / 2, sites::dense_interval_for(service::fast_heap_bytes())));
}

// Out of line, like the others that malloc calls, to keep its deepest paths' frames small.
OAKUM_NOINLINE void* try_take(sites::Site& site, const sites::Request& request,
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
  SampledObject* sampled = entry != nullptr ? find_place(cell_bytes) : nullptr;
  if (sampled == nullptr || !furnish(*sampled, cell_bytes) ||
      !heap::large::enter_sampled(sampled->cell.start, slot_bytes, sampled - table->all + 1)) {
    // So that failures are rationed too.
    if (entry != nullptr) ++entry->freed;
    table->budget.taking.spent_ns += rules::kTakeNs;
    table->budget.pages.spent_ns += rules::kTakeNs;
    return nullptr;
  }
  sampled->state = SampledObject::kLive;
  sampled->entry = entry;
  sampled->weight =
      static_cast<double>(candidate.unrepresented_bytes) / static_cast<double>(slot_bytes);
  sampled->bytes = request.bytes;
  sampled->born_ns = entry->taken_ns = usage_log::now_ns();
  entry->unrepresented_bytes = 0;
  ++entry->taken;
  ++entry->held;
  ++table->places_used;
  ask_for_look(sampled->born_ns);
  return pointer_to(sampled->cell.start);
}

OAKUM_NOINLINE void release(heap::Span* span) {
  SampledObject& sampled = sampled_object_of(span);
  sites::forget(span->start);
  heap::large::disown(static_cast<heap::LargeSpan*>(span));
  bool waits = false;
  bool is_urgent = false;
  {
    const os::Guard guard(sites::lock);
    note_end(sampled);
    // Sampling is off wherever there is no keeper.
    waits = service::switches.get()->sampling.get() && is_watching();
    if (bulk_of(sampled) != 0) {
      grown_since_free.store(0, kRelaxed);
      is_urgent = bulky_freed_bytes.get() + bulk_of(sampled) > kMostFreedBytes;
      waits &= !sampled.was_outgrown && !service::switches.get()->near_target.get() &&
               (!is_urgent || sampled.sightings.is_quiet());
    }
    sampled.state = waits ? SampledObject::kFreed : SampledObject::kClosing;
    bulky_freed_bytes.add(bulk_of(sampled));
  }
  if (!waits) return close(sampled, false);
  if (is_urgent) service::keeper_event.notify();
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
  SampledObject& sampled = sampled_object_of(span);
  // First, so that a scan never finds the object reaching beyond its mapping.
  heap::large::resize_sampled(static_cast<heap::LargeSpan*>(span), slot_bytes);
  const bool is_shorter = shrinks && sample_zone::shorten(sampled.cell, kept);
  const os::Guard guard(sites::lock);
  if (is_shorter) sampled.cell.bytes = kept;
  sampled.bytes = bytes;
  sites::Site* site = shrinks ? sites::table::remove_sample(span->start).site : nullptr;
  if (site != nullptr) sites::table::add_sample(site, span->start, slot_bytes, 1);
  return true;
}

OAKUM_NOINLINE bool prepare_to_move(heap::Span* span, size_t bytes) {
  SampledObject& sampled = sampled_object_of(span);
  const bool is_remapped = span->bytes() > heap::page_heap::kMaxRunBytes && bytes > span->bytes() &&
                           span->bytes() == sampled.cell.bytes;
  const os::Guard guard(sites::lock);
  sampled.sightings.note_copy();
  sampled.was_outgrown = bytes > sampled.bytes;
  if (!is_remapped) return false;
  note_end(sampled);
  log_finished(sampled);
  sample_zone::trim(sampled.cell);
  heap::large::naturalize(static_cast<heap::LargeSpan*>(span));
  sampled = {};
  return true;
}

void make_room() {
  if (OAKUM_LIKELY(!holds_much_freed())) return;
  for (SampledObject& sampled : table->all) {
    {
      const os::Guard guard(sites::lock);
      if (sampled.state != SampledObject::kFreed || bulk_of(sampled) == 0) continue;
      sampled.state = SampledObject::kClosing;
    }
    close(sampled, false);
  }
}

void note_heap_growth(size_t bytes) {
  if (holds_much_freed() && grown_since_free.fetch_add(bytes, kRelaxed) + bytes > kMostFreedBytes) {
    make_room();
  }
}

void make_all_room() {
  make_room();
  closed_event.wait_until([] { return !holds_much_freed(); }, kSecond);
  unmap_vacant(~uint64_t{0}, false);
}

void unmap_vacant(uint64_t freed_before_ns, bool small_ones_too) {
  const os::Guard guard(sites::lock);
  if (table == nullptr) return;
  for (SampledObject& sampled : table->all) {
    if (sampled.state == SampledObject::kVacant && sampled.ended_ns < freed_before_ns &&
        (small_ones_too || bulk_of(sampled) != 0)) {
      sample_zone::unmap(sampled.cell);
      sampled.state = SampledObject::kEmpty;
    }
  }
}

bool holds_much_freed() { return bulky_freed_bytes.get() > kMostFreedBytes; }

void leave_alone(const void* start, size_t bytes) {
  const uintptr_t address = address_of(start);
  if (!sample_zone::contains(address) || !service::may_be_used()) {
    return;
  }
  const os::Guard guard(sites::lock);
  if (table == nullptr) return;
  for (SampledObject& sampled : table->all) {
    if (sampled.state == SampledObject::kLive && address < sampled.cell.high() &&
        address + bytes > sampled.cell.start) {
      sampled.sightings.go_blind();
    }
  }
}

// The thread that was closing one did not come along. Its cell may be gone already, or be another's
// by now, so it is left as it is, like any object that was being freed.
void forget_in_child() {
  if (table == nullptr) return;
  for (SampledObject& sampled : table->all) {
    if (sampled.state != SampledObject::kClosing) continue;
    sampled.sightings.note_unseen_end();
    log_finished(sampled);
    bulky_freed_bytes.subtract(bulk_of(sampled));
    sampled = {};
  }
}

OAKUM_NOINLINE void close(SampledObject& sampled, bool had_last_look) {
  const Cell cell = sampled.cell;
  // As for any other object of its size.
  const bool may_stay = cell.bytes <= heap::page_heap::kMaxRunBytes;
  // If it was freed only just now, a program that walks a list of blocks may yet read its start.
  const size_t spared = had_last_look && bulk_of(sampled) == 0 ? 0 : os::page_bytes();
  // Locked pages cannot be dropped.
  const bool stays =
      may_stay && os::advise(cell.start + spared, cell.bytes - spared, MADV_DONTNEED);
  if (!stays) sample_zone::unmap(cell);
  const os::Guard guard(sites::lock);
  if (!had_last_look) sampled.sightings.note_unseen_end();
  log_finished(sampled);
  bulky_freed_bytes.subtract(bulk_of(sampled));
  sampled.state = stays ? SampledObject::kVacant : SampledObject::kEmpty;
  if (bulk_of(sampled) != 0) closed_event.notify();
}

}  // namespace sampled_objects
}  // namespace oakum
