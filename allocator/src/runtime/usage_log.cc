#include "runtime/usage_log.h"

#include <initializer_list>

#include "heap/metadata.h"

namespace oakum::runtime::usage_log {

Log* current;

namespace {

constexpr double kNsPerMs = 1e6;

uint64_t requested(const sites::Site& site, uint64_t slot_bytes) {
  return site.as_requested(static_cast<double>(slot_bytes));
}

// Counting what the site holds now for a second more gives a new one a chance.
double importance_of(const sites::Site& site, Millis now) {
  return site.sampled.byte_ms_until(now) + static_cast<double>(site.live_bytes() * kSecond);
}

Entry* evict_for(const sites::Site& site) {
  const Millis now = os::monotonic_ms();
  Entry* least = nullptr;
  double bar = importance_of(site, now) / 2;  // by half, so that two alike do not take turns
  for (Entry* entry : current->entries) {
    const double importance = importance_of(*entry->site, now) + entry->pooled_byte_ns / kNsPerMs;
    if (entry->held != 0 || importance >= bar) continue;
    least = entry;
    bar = importance;
  }
  if (least == nullptr) return nullptr;
  least->site->usage_entry = 0;
  current->dropped_chunks += least->sums.samples;
  auto* intervals = reinterpret_cast<abi::UsageInterval*>(current->interval_memory);
  for (uint32_t index = 0; index < current->intervals.count(); ++index) {
    abi::UsageInterval& interval = intervals[index];
    if (interval.site != least->index) continue;
    interval = {interval.site, 0, interval.start_ns, 0, 0, 0, 0, 0, 0, 0};
  }
  return least;
}

double ratio_or_one(double wanted, double have) { return have > 0 ? wanted / have : 1; }

}  // namespace

bool begin() {
  if (current != nullptr) return true;
  Log* log = heap::metadata::create<Log>();
  if (log == nullptr) return false;
  log->began_ns = os::clock_ns(CLOCK_MONOTONIC);
  log->began_unix_ms = os::unix_ms();
  log->intervals = {log->interval_memory, kMostIntervals};
  current = log;
  return true;
}

uint64_t now_ns() { return os::clock_ns(CLOCK_MONOTONIC) - current->began_ns + 1; }

Entry* find(const sites::Site& site) {
  return site.usage_entry != 0 ? current->entries[site.usage_entry - 1] : nullptr;
}

Entry* enter(sites::Site& site) {
  const bool is_full = current->count == kMostSites;
  Entry* entry = is_full ? evict_for(site) : heap::metadata::create<Entry>();
  if (entry == nullptr) return nullptr;
  const uint32_t index = is_full ? entry->index : current->count++;
  *entry = {};
  entry->site = &site;
  entry->index = index;
  current->entries[index] = entry;
  site.usage_entry = index + 1;
  return entry;
}

abi::UsageInterval interval_of(const abi::UsageChunk& chunk) {
  return {.site = chunk.site,
          .samples = 1,
          .start_ns = round_down(chunk.born_ns, current->intervals.interval_ns()),
          .first_born_ns = chunk.born_ns,
          .last_born_ns = chunk.born_ns,
          .last_ended_ns = chunk.ended_ns,
          .chunks = chunk.weight,
          .life_ns = chunk.weight * static_cast<double>(chunk.ended_ns - chunk.born_ns),
          .allocated_bytes = 0,
          .freed_bytes = 0};
}

void add(Entry& entry, const abi::UsageChunk& chunk) {
  entry.examples[entry.sums.samples % kExamplesPerSite] = chunk;
  abi::fold(entry.sums, chunk);
  current->intervals.add(interval_of(chunk));
}

void follow_sites(uint64_t least_bytes) {
  const uint64_t now = now_ns();
  const auto elapsed = static_cast<double>(now - current->followed_ns);
  current->followed_ns = now;
  for (size_t index = 0; index < current->count; ++index) {
    Entry& entry = *current->entries[index];
    const sites::Site& site = *entry.site;
    entry.pooled_byte_ns +=
        static_cast<double>(site.in_pools(&heap::Pool::Tally::live_bytes)) * elapsed;
    const uint64_t live = requested(site, site.live_bytes());
    const uint64_t allocated =
        max(excess(requested(site, site.allocated_bytes()), entry.logged_allocated_bytes),
            excess(live, entry.logged_live_bytes));
    const uint64_t freed = entry.logged_live_bytes + allocated - live;
    if (max(allocated, freed) < least_bytes) continue;
    entry.logged_allocated_bytes += allocated;
    entry.logged_live_bytes = live;
    current->intervals.add({entry.index, 1, now, now, now, now, 0, 0,
                            static_cast<double>(allocated), static_cast<double>(freed)});
  }
}

void scale_to_site(const Entry& entry, abi::UsageSite& sums) {
  const sites::Site& site = *entry.site;
  const double per_slot_byte =
      ratio_or_one(static_cast<double>(site.requested_bytes), static_cast<double>(site.slot_bytes));
  const double by_bytes =
      ratio_or_one(static_cast<double>(site.allocated_bytes()) * per_slot_byte, sums.all.bytes);
  const double by_live =
      ratio_or_one(static_cast<double>(site.live_bytes()) * per_slot_byte, sums.live.bytes);
  const double byte_ns =
      site.sampled.byte_ms_until(os::monotonic_ms()) * kNsPerMs + entry.pooled_byte_ns;
  // Beyond twice, the site has long-lived objects that its specimens say nothing about.
  const double by_time = min(ratio_or_one(byte_ns * per_slot_byte, sums.all.byte_ns), 2 * by_bytes);

  for (abi::UsageShare* share :
       {&sums.all, &sums.outgrown, &sums.judged, &sums.unused, &sums.read_only, &sums.write_only,
        &sums.timed, &sums.early, &sums.late}) {
    *share = {share->chunks * by_bytes, share->bytes * by_bytes, share->byte_ns * by_time};
  }
  sums.live = {min(sums.live.chunks * by_live, sums.all.chunks),
               min(sums.live.bytes * by_live, sums.all.bytes), sums.live.byte_ns * by_time};
  for (double* sum : {&sums.useful_bytes, &sums.doubtful_bytes, &sums.active_shares}) {
    *sum *= by_bytes;
  }
  for (double& chunks : sums.freed_by_life) chunks *= by_bytes;
  for (double* sum : {&sums.before_use_byte_ns, &sums.after_use_byte_ns, &sums.untouched_byte_ns}) {
    *sum *= by_time;
  }
}

}  // namespace oakum::runtime::usage_log
