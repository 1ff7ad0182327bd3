#include "usage/usage_log.h"

#include <algorithm>

#include "heap/metadata.h"

namespace oakum::usage_log {

sites::Extension<Link> links;
Log* current;

namespace {

constexpr double kNsPerMs = 1e6;

// Far from all of the site table, which has to go on finding leaks.
constexpr size_t kMostLinkedSites = 4096;

// In the bytes that the program asked for.
struct EntryTotals {
  void add(const sites::Site& site, Millis now) {
    const double share = static_cast<double>(site.requested_bytes) /
                         static_cast<double>(max<uint64_t>(site.slot_bytes, 1));
    allocated_bytes += share * static_cast<double>(site.allocated_bytes());
    live_bytes += share * static_cast<double>(site.live_bytes());
    pooled_bytes += share * static_cast<double>(site.in_pools(&heap::Pool::Tally::live_bytes));
    byte_ns += share * site.sampled.byte_ms_until(now) * kNsPerMs;
    allocated_objects += static_cast<double>(site.allocated_objects());
    live_objects += static_cast<double>(site.live_objects());
  }

  // Counting what it holds now for a second more gives a new site a chance.
  float importance() const { return static_cast<float>(byte_ns + live_bytes * kSecond * kNsPerMs); }

  double allocated_bytes = 0;
  double live_bytes = 0;
  double pooled_bytes = 0;
  double byte_ns = 0;
  double allocated_objects = 0;
  double live_objects = 0;
};

EntryTotals totals_of(const Entry& entry, Millis now) {
  EntryTotals totals{.byte_ns = entry.pooled_byte_ns};
  for (const sites::Site* site = entry.sites; site != nullptr; site = next(site)) {
    totals.add(*site, now);
  }
  return totals;
}

uint64_t key_of(const sites::Stack& stack) {
  uint64_t key = 0;
  for (size_t index = 0; index < stack.identity; ++index) key = mix_bits(key + stack.frames[index]);
  return key;
}

void join_entry(Entry& entry, sites::Site& site) {
  links.of(&site) = {entry.sites, &entry};
  ++site.references;
  entry.sites = &site;
  entry.sampled_bytes += site.allocated_bytes();
  entry.unrepresented_bytes += site.allocated_bytes();
  ++current->linked_sites;
}

Entry* evict_for(float importance) {
  Entry* least = nullptr;
  float bar = importance / 2;  // by half, so that two alike do not take turns
  for (Entry* entry : current->entries) {
    if (entry->held != 0 || entry->importance >= bar) continue;
    least = entry;
    bar = entry->importance;
  }
  if (least == nullptr) return nullptr;
  for (sites::Site* site = least->sites; site != nullptr; site = next(site)) {
    links.of(site).entry = nullptr;
    --site->references;
    --current->linked_sites;
  }
  current->dropped_chunks += least->sums.samples;
  auto* intervals = reinterpret_cast<abi::UsageInterval*>(current->interval_memory);
  for (abi::UsageInterval& interval : std::span(intervals, current->intervals.count())) {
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

Entry* find(sites::Site& site) {
  if (Entry* entry = links.of(&site).entry) return entry;
  if (current->linked_sites == kMostLinkedSites) return nullptr;
  const uint64_t key = key_of(site.stack);
  for (size_t index = 0; index < current->count; ++index) {
    if (current->keys[index] != key) continue;
    join_entry(*current->entries[index], site);
    return current->entries[index];
  }
  return nullptr;
}

Entry* enter(sites::Site& site, uint64_t new_bytes) {
  if (current->linked_sites == kMostLinkedSites) return nullptr;
  EntryTotals totals{.live_bytes = static_cast<double>(new_bytes)};
  totals.add(site, os::monotonic_ms());
  const bool is_full = current->count == kMostSites;
  Entry* entry = is_full ? evict_for(totals.importance()) : heap::metadata::create<Entry>();
  if (entry == nullptr) return nullptr;
  const uint32_t index = is_full ? entry->index : current->count++;
  *entry = {};
  entry->index = index;
  entry->importance = totals.importance();
  entry->sampled_bytes = entry->unrepresented_bytes = new_bytes;
  current->entries[index] = entry;
  current->keys[index] = key_of(site.stack);
  join_entry(*entry, site);
  return entry;
}

uint32_t frame_count_of(const Entry& entry) {
  const sites::Stack& first = entry.sites->stack;
  uint32_t count = first.size;
  for (const sites::Site* site = entry.sites; site != nullptr; site = next(site)) {
    const std::span theirs(site->stack.frames, min(count, site->stack.size));
    count = std::mismatch(theirs.begin(), theirs.end(), first.frames).first - theirs.begin();
  }
  return count;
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
  const Millis now_ms = os::monotonic_ms();
  for (size_t index = 0; index < current->count; ++index) {
    Entry& entry = *current->entries[index];
    const EntryTotals totals = totals_of(entry, now_ms);
    entry.pooled_byte_ns += totals.pooled_bytes * elapsed;
    entry.importance = totals.importance();
    const auto live = static_cast<uint64_t>(totals.live_bytes);
    const uint64_t allocated =
        max(excess(static_cast<uint64_t>(totals.allocated_bytes), entry.logged_allocated_bytes),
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
  const EntryTotals totals = totals_of(entry, os::monotonic_ms());
  const double by_count = ratio_or_one(totals.allocated_objects, sums.all.chunks);
  const double by_bytes = ratio_or_one(totals.allocated_bytes, sums.all.bytes);
  // Beyond this, the site has long-lived objects that its sampled objects say nothing about.
  const double by_time = min(ratio_or_one(totals.byte_ns, sums.all.byte_ns), 4 * by_bytes);

  for (abi::UsageShare* share :
       {&sums.all, &sums.outgrown, &sums.judged, &sums.unused, &sums.read_only, &sums.write_only,
        &sums.timed, &sums.early, &sums.late}) {
    *share = {share->chunks * by_count, share->bytes * by_bytes, share->byte_ns * by_time};
  }
  // The site's own count needs no sampled object. What they do not cover stays unjudged.
  sums.all.byte_ns = max(sums.all.byte_ns, totals.byte_ns);
  sums.live = {min(totals.live_objects, sums.all.chunks), min(totals.live_bytes, sums.all.bytes),
               sums.live.byte_ns * by_time};
  sums.active_shares *= by_count;
  for (double& chunks : sums.freed_by_life) chunks *= by_count;
  for (double* sum : {&sums.useful_bytes, &sums.doubtful_bytes}) *sum *= by_bytes;
  for (double* sum : {&sums.before_use_byte_ns, &sums.after_use_byte_ns, &sums.untouched_byte_ns}) {
    *sum *= by_time;
  }
}

}  // namespace oakum::usage_log
