#include "stats/publisher.h"

#include "heap/heap_registry.h"
#include "heap/large.h"
#include "heap/metadata.h"
#include "heap/page_heap.h"
#include "service/keeper.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "sites/source_lines.h"

namespace oakum {
namespace {

using abi::SectionKind;
using sites::Site;
using stats::History;
using stats::push_front;
using stats::to_kib;
using Tally = heap::Pool::Tally;

struct Standing {
  History* history;      // null until the site is large enough to publish
  uint64_t claim_bytes;  // to be published

  bool reaches(uint64_t bytes) const { return history != nullptr && claim_bytes >= bytes; }
};
sites::Extension<Standing> standings;

Publisher* the_publisher;  // too large to zero by hand, so each keeper maps a new one

// Source lines get the room that is left.
static_assert(abi::kMaxSites * sizeof(abi::Site) + abi::kMaxModules * sizeof(abi::Module) +
                  abi::kMaxStringBytes + 8 * kKiB <=
              abi::kSlotBytes);

abi::Site describe(const Site& site, Millis started_at, bool has_room) {
  static const Tally kNothingWatched;
  const Tally& tally = site.pool != nullptr ? site.pool->tally : kNothingWatched;
  const sites::Sampled& sampled = site.sampled;
  abi::Site record{};
  record.id = site.id;
  record.flags = site.is_watched() ? abi::kSiteRouted : 0;
  if (has_room && site.growth.growing) record.flags |= abi::kSiteAwaitsShortage;
  record.frame_count = site.stack.size;
  __builtin_memcpy(record.frames, site.stack.frames, site.stack.size * sizeof *record.frames);
  record.first_seen_uptime_ms = excess(site.first_seen, started_at);
  record.watched_bytes = site.as_requested(tally.live_bytes.get());
  record.live_bytes =
      record.watched_bytes +
      site.as_requested(sampled.live_bytes +
                        static_cast<double>(site.in_placed_pool(&Tally::live_bytes)));
  record.live_bytes_error = site.as_requested(__builtin_sqrt(sampled.live_bytes_variance));
  record.live_objects = site.live_objects();
  record.allocated_bytes_total = site.as_requested(
      sampled.allocated_bytes + static_cast<double>(site.in_pools(&Tally::allocated_bytes_total)));
  record.allocated_objects_total = site.allocated_objects();
  record.stale_bytes =
      site.as_requested(tally.stale_bytes.get()) + site.as_requested(sampled.stale_bytes());
  record.staleness_unknown_bytes = site.as_requested(sampled.staleness_unknown_bytes());
  record.spilled_bytes = site.as_requested(tally.spilled_bytes.get());
  record.reused_bytes = site.as_requested(sampled.live_bytes * sampled.reused_share());
  record.touched_per_mille = site.touched_per_mille;
  call_features(&Feature::describe_site, site, record);
  record.busy_bytes = site.as_requested(tally.busy_bytes.get());
  if (const History* history = standings.of(&site).history) {
    // A site that evicts may have no sampled object left to show it.
    const uint64_t since = excess(site.allocated_bytes(), history->allocated_bytes_at_rise);
    record.reused_bytes =
        max(record.reused_bytes, min(site.as_requested(since), record.live_bytes));
    record.rising_seconds_total = history->rising_seconds;
    __builtin_memcpy(record.history_kib, history->kib, sizeof record.history_kib);
  }
  return record;
}

// The least size that leaves no more sites than fit.
uint64_t publishing_threshold() {
  for (uint64_t threshold = 0;; threshold = max(threshold + threshold / 4, kPublishFromBytes)) {
    size_t count = 0;
    for (const Site* site : sites::table::all()) {
      count += standings.of(site).reaches(threshold) ? 1 : 0;
    }
    if (count <= abi::kMaxSites - stats::Remainders::kMost) return threshold;
  }
}

void start_publisher(Context&) {
  standings.reserve();
  if (the_publisher != nullptr) heap::metadata::destroy(the_publisher);
  the_publisher = heap::metadata::create<Publisher>();
  if (the_publisher != nullptr) the_publisher->create_file();
  const os::Guard guard(sites::lock);
  sites::table::counts = {};
}

Millis run_publisher(Context& context) {
  if (context.is_new_second && the_publisher != nullptr) the_publisher->publish(context);
  return os::kForever;
}

void forget_history(Site& site) {
  if (History* history = standings.of(&site).history) heap::metadata::destroy(history);
}

}  // namespace

abi::String Publisher::add_string(View text) {
  if (string_bytes_ + text.size() > sizeof strings_) return {};
  __builtin_memcpy(strings_ + string_bytes_, text.data(), text.size());
  string_bytes_ += text.size();
  return {static_cast<uint32_t>(string_bytes_ - text.size()), static_cast<uint32_t>(text.size())};
}

void Publisher::add_heap(Figures& totals) {
  uint64_t live[heap::kClassCount] = {heap::registry::count_large_bytes()};
  uint64_t holes[heap::kClassCount] = {};
  totals.cached_bytes = heap::page_heap::idle_bytes();
  for (heap::SizeClass size_class = 1; size_class < heap::kClassCount; ++size_class) {
    const heap::SlotCounts slots = heap::registry::count_slots(size_class);
    live[size_class] = (slots.taken - slots.cached) * heap::slot_bytes_of(size_class);
    holes[size_class] = (slots.carved - slots.taken) * heap::slot_bytes_of(size_class);
    totals.cached_bytes += slots.cached * heap::slot_bytes_of(size_class);
  }
  for (heap::Pool* pool : sites::table::pools()) {
    const os::Guard guard(pool->lock);
    live[pool->size_class] += pool->tally.live_bytes.get();
    holes[pool->size_class] += pool->tally.resident_hole_bytes();
    totals.watched_bytes += pool->backing->is_file ? pool->tally.live_bytes.get() : 0;
    totals.stale_bytes += pool->tally.stale_bytes.get();
    totals.spilled_bytes += pool->tally.spilled_bytes.get();
  }
  for (heap::SizeClass position = 1; position <= heap::kClassCount; ++position) {
    const heap::SizeClass size_class = position % heap::kClassCount;  // large objects come last
    const uint64_t slot_bytes =
        size_class == heap::kLargeClass ? 0 : heap::slot_bytes_of(size_class);
    const abi::SizeClass record{slot_bytes, live[size_class], holes[size_class]};
    writer_.append(SectionKind::kSizeClasses, &record);
    totals.live_bytes += live[size_class];
    totals.fragmentation_bytes += holes[size_class];
  }
  totals.fragmentation_bytes =
      excess(totals.fragmentation_bytes, totals.compaction_saved_bytes + totals.spilled_hole_bytes);
  totals.spilled_bytes = min(totals.spilled_bytes, totals.live_bytes);
  // Pages that the program never touched are not in RAM, so the kernel's figure is a ceiling.
  const uint64_t image_bytes = totals.compaction_mappings != 0 ? totals.shared_bytes : 0;
  totals.resident_bytes = min(
      totals.live_bytes - totals.spilled_bytes + totals.fragmentation_bytes + totals.cached_bytes,
      totals.anonymous_bytes + totals.spill_cache_bytes + image_bytes);
  totals.metadata_bytes = heap::metadata::used_bytes();
  totals.released_bytes_total = heap::page_heap::returned_bytes_total();
}

// Returns how many levels have gained a point.
size_t Publisher::advance_history(abi::Totals& totals, Millis now) {
  const Millis uptime = totals.uptime_ms;
  size_t levels = 0;
  for (Millis step = kSecond; levels < abi::kHistoryLevels; ++levels, step *= 10) {
    const uint64_t last = clock_.uptime_ms[levels][0];
    if (last != 0 && uptime - last < step - kSecond / 2) break;
    push_front(clock_.uptime_ms[levels], uptime);
    push_front(live_history_kib_[levels], to_kib(totals.live_bytes));
    push_front(anonymous_history_kib_[levels],
               to_kib(totals.footprint_bytes - totals.spill_cache_bytes));
  }
  __builtin_memcpy(totals.live_history_kib, live_history_kib_, sizeof live_history_kib_);
  __builtin_memcpy(totals.anonymous_history_kib, anonymous_history_kib_,
                   sizeof anonymous_history_kib_);
  for (Site* site : sites::table::all()) {
    standings.of(site).claim_bytes = site->live_bytes();
    call_features(&Feature::weigh_site, *site, standings.of(site).claim_bytes);
    History*& history = standings.of(site).history;
    if (history == nullptr && standings.of(site).claim_bytes >= kPublishFromBytes) {
      history = heap::metadata::create<History>();
    }
    if (history == nullptr) continue;
    const uint64_t bytes = site->as_requested(site->live_bytes());
    history->add(levels, bytes);
    if (levels == 0 || !history->note_height(bytes, site->live_objects(), now)) continue;
    site->sampled.rose_at = now;
    history->allocated_bytes_at_rise = site->allocated_bytes();
  }
  return levels;
}

void Publisher::add_sites(Figures& totals, Millis started_at) {
  auto& classes = totals.lifetime_classes;
  const os::Guard guard(sites::lock);
  const Millis now = started_at + totals.uptime_ms;
  const size_t levels = advance_history(totals, now);
  const bool has_room = totals.shortage == abi::Shortage::kRoom;
  size_t published = 0;
  const auto publish = [&](const abi::Site& record) {
    ++published;
    writer_.append(SectionKind::kSites, &record);
  };
  const uint64_t threshold = publishing_threshold();
  const abi::Site* records = writer_.next<abi::Site>();
  for (Site* site : sites::table::all()) {
    totals.routed_site_count += site->is_watched() ? 1 : 0;
    totals.stale_bytes += static_cast<uint64_t>(site->sampled.stale_bytes());
    totals.staleness_unknown_bytes +=
        static_cast<uint64_t>(site->sampled.staleness_unknown_bytes());
    totals.placed_site_count += site->placed ? 1 : 0;
    classes[static_cast<size_t>(site->lifetimes.expected())].live_bytes += site->live_bytes();
    classes[static_cast<size_t>(site->lifetimes.predicted)].predicted_bytes += site->live_bytes();
    if (standings.of(site).claim_bytes == 0 && !standings.of(site).reaches(threshold)) continue;
    stats::Remainders::Remainder* remainder = remainders_.of(*site);
    if (standings.of(site).reaches(threshold)) {
      const abi::Site record = describe(*site, started_at, has_room);
      publish(record);
      if (remainder != nullptr) remainder->add_published(record);
    } else if (remainder != nullptr) {
      remainder->add_unpublished(*site, describe(*site, started_at, has_room));
    } else {
      remainders_.nominate(*site, site->live_bytes());
    }
  }
  remainders_.finish(levels, now, publish);
  writer_.append(SectionKind::kLifetimeClasses, classes, abi::kLifetimeCount);
  if (totals.runtime.runtime != abi::Runtime::kNone) {
    add_source_lines({records, published});
  }
  totals.stale_bytes = min(totals.stale_bytes, totals.live_bytes);
  totals.site_count = sites::table::size();
  totals.samples_total = sites::table::counts.samples;
  totals.dropped_samples_total = sites::table::counts.dropped_samples;
}

// False once there is no room.
bool Publisher::add_source_line(uint64_t frame, uint32_t pass) {
  constexpr size_t kStillToComeBytes = sizeof(abi::SourceLine) + sizeof(abi::Totals) +
                                       sizeof(abi::HistoryClock) + sizeof(abi::RuntimeSummary);
  sites::source_lines::Copy* copy = sites::source_lines::find(frame);
  if (copy == nullptr || copy->pass == pass) return true;
  const size_t string_bytes = string_bytes_ + copy->function->bytes + copy->file->bytes;
  if (line_count_ == abi::kMaxSourceLines || string_bytes > sizeof strings_ ||
      writer_.bytes() + string_bytes + kStillToComeBytes > abi::kSlotBytes) {
    return false;
  }
  copy->pass = pass;
  for (sites::source_lines::CopiedName* name : {copy->function, copy->file}) {
    if (name->pass != pass) name->published = add_string(name->view());
    name->pass = pass;
  }
  const abi::SourceLine record{frame, copy->function->published, copy->file->published, copy->line,
                               copy->runtime};
  writer_.append(SectionKind::kSourceLines, &record);
  ++line_count_;
  return true;
}

// Those to blame come first. Then each site gets one more line in turn, and last come the sites
// that only other features publish.
void Publisher::add_source_lines(std::span<const abi::Site> records) {
  const uint32_t pass = sites::source_lines::begin_pass();
  line_count_ = 0;
  for (const abi::Site& record : records) {
    for (const uint64_t frame : std::span(record.frames, record.frame_count)) {
      if (frame < (abi::kSourceLineBit | abi::kOwnLineBit)) continue;
      add_source_line(frame, pass);
      break;
    }
  }
  for (size_t depth = 0; depth < abi::kMaxFrames; ++depth) {
    for (const abi::Site& record : records) {
      if (!add_source_line(record.frames[depth], pass)) return;
    }
  }
  for (const Site* site : sites::table::all()) {
    for (size_t depth = 0; site->references != 0 && depth < site->stack.size; ++depth) {
      if (!add_source_line(site->stack.frames[depth], pass)) return;
    }
  }
}

void Publisher::add_modules() {
  const sites::ModuleTable* table = sites::unwinder::modules();
  size_t count = 0;
  for (size_t index = 0; table != nullptr && index < table->size(); ++index) {
    const View path = table->path_of((*table)[index]);
    if (path.empty() || ++count > abi::kMaxModules) continue;
    auto* record = writer_.add<abi::Module>(SectionKind::kModules, 1);
    *record = (*table)[index].described;
    record->path = add_string(path);
  }
}

void Publisher::publish(const Context& context) {
  writer_ = SnapshotWriter(snapshot_);
  string_bytes_ = 0;
  Figures totals{};
  keeper::describe(totals);
  totals.taken_unix_ms = os::unix_ms();
  totals.uptime_ms = context.now - context.started_at;
  totals.command = add_string(context.command);
  totals.spill_directory = add_string(settings.spill_directory.view());
  add_heap(totals);
  add_modules();
  add_sites(totals, context.started_at);
  writer_.append(SectionKind::kRuntime, &totals.runtime);
  writer_.append<abi::Totals>(SectionKind::kTotals, &totals);
  writer_.append(SectionKind::kHistoryClock, &clock_);
  writer_.append(SectionKind::kStrings, strings_, string_bytes_);
  const View snapshot = writer_.seal(++sequence_);
  file_.write(snapshot, sequence_);
}

const Publisher* stats::publisher() { return the_publisher; }

void stats::publish_now() {
  keeper::refresh();
  the_publisher->publish(keeper::context());
}

constinit const Feature stats::feature{
    .start = start_publisher, .run = run_publisher, .forget_site = forget_history};

}  // namespace oakum
