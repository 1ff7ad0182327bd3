#include "sites/site_table.h"

#include <algorithm>
#include <utility>

#include "base/probe.h"

namespace oakum::sites {

os::Lock lock;

namespace table {
namespace {

constexpr size_t kMaxSites = 16384;
constexpr size_t kSiteBuckets = 4096;
constexpr size_t kSampleBuckets = 16384;

struct Sample {
  Sample* next;  // in its bucket
  uintptr_t address;
  Site* site;
  Millis born_at;
  float bytes;    // 0 if a pool counts the object
  float objects;  // how many it stands for

  uint64_t slot_bytes() const { return static_cast<uint64_t>(bytes); }
  uint64_t weight_bytes() const { return static_cast<uint64_t>(double{bytes} * objects); }
};

OAKUM_TABLE Site* site_buckets[kSiteBuckets];
// Oldest first. The keeper goes through them several times a second, which a list would slow.
OAKUM_TABLE Site* all_sites[kMaxSites];
size_t site_count;

OAKUM_TABLE Sample* sample_buckets[kSampleBuckets];
int64_t sampled_bytes;

std::atomic<heap::Pool*> first_pool;  // release and acquire publish the new head

Predictions installed_predictions;
Millis first_sample_time;

Sample* enter_sample(Site* site, uintptr_t address, size_t bytes, double probability) {
  auto* sample = heap::metadata::create<Sample>();
  if (sample == nullptr) return nullptr;
  Sample*& bucket = sample_buckets[mix_bits(address) % kSampleBuckets];
  *sample = {.next = bucket,
             .address = address,
             .site = site,
             .born_at = os::coarse_ms(),
             .bytes = static_cast<float>(bytes),
             .objects = static_cast<float>(1 / probability)};
  bucket = sample;
  ++site->lifetimes.samples;
  return sample;
}

void count(const Sample& sample, double sign, Millis now) {
  Sampled& sampled = sample.site->sampled;
  sampled.byte_ms = sampled.byte_ms_until(now);
  sampled.counted_at = now;
  const double weight = double{sample.bytes} * sample.objects;
  sampled_bytes += static_cast<int64_t>(sign * weight);
  sampled.live_bytes = max(sampled.live_bytes + sign * weight, 0.0);
  sampled.live_objects = max(sampled.live_objects + sign * sample.objects, 0.0);
  sampled.live_bytes_variance =
      max(sampled.live_bytes_variance + sign * weight * (weight - sample.bytes), 0.0);
}

}  // namespace

Counts counts;

Site* find_or_add(const Stack& stack, heap::SizeClass size_class) {
  uint64_t id = stack.is_managed ? heap::kClassCount : size_class;
  for (size_t i = 0; i < stack.identity; ++i) {
    id = mix_bits(id * 0x9e37'79b9'7f4a'7c15 + stack.frames[i]);
  }
  if (Site* site = find(id)) {
    const auto* end = stack.frames + min(stack.size, site->stack.size);
    site->stack.size = std::mismatch(stack.frames, end, site->stack.frames).first - stack.frames;
    return site;
  }

  if (site_count == kMaxSites) return nullptr;
  auto* site = static_cast<Site*>(heap::metadata::allocate(site_record_bytes));
  if (site == nullptr) return nullptr;
  site->id = id;
  site->size_class = size_class;
  site->stack = stack;
  site->first_seen = os::monotonic_ms();
  if (first_sample_time == 0) first_sample_time = site->first_seen;
  site->lifetimes.predicted = installed_predictions.of(id);
  site->next_in_bucket = std::exchange(site_buckets[id % kSiteBuckets], site);
  all_sites[site_count++] = site;
  return site;
}

Site* find(uint64_t id) {
  Site* site = site_buckets[id % kSiteBuckets];
  while (site != nullptr && site->id != id) site = site->next_in_bucket;
  return site;
}

std::span<Site* const> all() { return {all_sites, site_count}; }
size_t size() { return site_count; }
uint64_t sampled_live_bytes() { return sampled_bytes; }

void forget_idle_sites(void (*before)(Site&)) {
  const os::Guard guard(lock);
  if (site_count < kMaxSites / 4 * 3) return;
  size_t kept = 0;
  for (Site* site : all()) {
    if (site->sampled.live_samples != 0 || site->pool != nullptr || site->placed_pool != nullptr ||
        site->references != 0 || site->common) {
      all_sites[kept++] = site;
      continue;
    }
    Site** link = &site_buckets[site->id % kSiteBuckets];
    while (*link != site) link = &(*link)->next_in_bucket;
    *link = site->next_in_bucket;
    before(*site);
    heap::metadata::release(site, site_record_bytes);
  }
  site_count = kept;
}

void add_sample(Site* site, uintptr_t address, size_t bytes, double probability) {
  const Sample* sample = enter_sample(site, address, bytes, probability);
  if (sample == nullptr) return;
  count(*sample, +1, sample->born_at);
  OAKUM_PROBE(sample_alloc, address, sample->slot_bytes(), sample->weight_bytes(), site->id);
  OAKUM_OTEL_ALLOC(address, bytes, sample->weight_bytes());
  ++site->sampled.live_samples;
  site->sampled.allocated_bytes += static_cast<double>(bytes) / probability;
  site->sampled.allocated_objects += 1 / probability;
}

void add_pooled_sample(heap::WatchedSpan* span, uintptr_t address, double probability) {
  if (span->timed_object.get() == 0 &&
      enter_sample(static_cast<Site*>(span->pool->site), address, 0, probability) != nullptr) {
    span->timed_object.set(address - span->start + 1);
    const auto weight = static_cast<uint64_t>(static_cast<double>(span->slot_bytes) / probability);
    OAKUM_OTEL_ALLOC(address, span->slot_bytes, weight);
  }
}

Removed remove_sample(uintptr_t address) {
  Sample** link = &sample_buckets[mix_bits(address) % kSampleBuckets];
  while (*link != nullptr && (*link)->address != address) link = &(*link)->next;
  Sample* sample = *link;
  if (sample == nullptr) return {};
  *link = sample->next;
  OAKUM_OTEL_FREE(address);
  const Millis now = os::coarse_ms();
  sample->site->lifetimes.deaths.add(excess(now, sample->born_at), sample->objects);
  if (sample->bytes == 0) {
    heap::metadata::destroy(sample);
    return {};
  }
  count(*sample, -1, now);
  OAKUM_PROBE(sample_free, address, sample->slot_bytes(), sample->weight_bytes(), sample->site->id);
  --sample->site->sampled.live_samples;
  sample->site->sampled.has_freed = true;
  const Removed removed{sample->site, sample->weight_bytes()};
  heap::metadata::destroy(sample);
  return removed;
}

void for_each_sample(Callback<uintptr_t, Site&, uint64_t, Millis> visit) {
  for (const Sample* first : sample_buckets) {
    for (const Sample* sample : Chain<const Sample>{first}) {
      if (sample->bytes != 0)
        visit(sample->address, *sample->site, sample->weight_bytes(), sample->born_at);
    }
  }
}

void count_survivors(size_t part, Millis now, Millis old_after) {
  constexpr size_t kBucketsInPart = kSampleBuckets / kCensusParts;
  for (size_t index = part * kBucketsInPart; index < (part + 1) * kBucketsInPart; ++index) {
    for (const Sample* sample : Chain<Sample>{sample_buckets[index]}) {
      Lifetimes& lifetimes = sample->site->lifetimes;
      lifetimes.survivors.add(excess(now, sample->born_at), sample->objects, lifetimes.deaths);
      if (now >= sample->born_at + old_after) {
        sample->site->sampled.old_bytes_so_far += static_cast<double>(sample->weight_bytes());
      }
    }
  }
}

Millis first_sampled_at() { return first_sample_time; }

Predictions install(Predictions predictions) {
  for (Site* site : all()) site->lifetimes.predicted = predictions.of(site->id);
  return std::exchange(installed_predictions, predictions);
}

void measure_touched_shares(bool is_all_in_ram) {
  constexpr size_t kMostPages = 1024;  // of an object, and about as many of a site
  const auto is_due = [=](const Site* site) {
    return site->size_class == heap::kLargeClass && (site->routed || site->growth.growing) &&
           (site->touched_per_mille == 0 ||
            (is_all_in_ram &&
             site->sampled.live_samples > 2 * site->sampled.samples_when_measured));
  };
  bool any_due = false;
  for (const Site* site : all()) any_due |= is_due(site) && site->sampled.live_samples != 0;
  if (!any_due) return;
  for (const Sample* first : sample_buckets) {
    for (const Sample* sample : Chain<const Sample>{first}) {
      Sampled& sampled = sample->site->sampled;
      if (!is_due(sample->site) || sample->bytes == 0 || sampled.pages_seen >= kMostPages) continue;
      const size_t pages = clamp<size_t>(sample->slot_bytes() / os::page_bytes(), 1, kMostPages);
      uint8_t resident[kMostPages] = {};
      if (os::call(SYS_mincore, sample->address, pages * os::page_bytes(), resident) != 0) continue;
      sampled.pages_seen += pages;
      for (size_t page = 0; page < pages; ++page) sampled.pages_touched += resident[page] & 1;
    }
  }
  for (Site* site : all()) {
    Sampled& sampled = site->sampled;
    if (!is_due(site) || sampled.pages_seen == 0) continue;
    site->touched_per_mille = max(1000 * sampled.pages_touched / sampled.pages_seen, 1U);
    sampled.samples_when_measured = sampled.live_samples;
    sampled.pages_seen = sampled.pages_touched = 0;
  }
}

void enter_pool(heap::Pool* pool, Site* site, const heap::Backing& backing) {
  pool->size_class = site->size_class;
  pool->backing = &backing;
  pool->site = site;
  pool->next = first_pool.load(kRelaxed);
  first_pool.store(pool, kRelease);
}

Chain<heap::Pool> pools() { return {first_pool.load(kAcquire)}; }

}  // namespace table
}  // namespace oakum::sites
