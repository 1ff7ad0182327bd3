#include "runtimes/heap_watch.h"

#include "runtimes/garbage.h"
#include "service/service.h"
#include "sites/site_table.h"

namespace oakum::runtimes {
namespace {

struct CensusRecord {
  Survivors survivors;
  // Of the census under way.
  double settled_bytes;
  double unsettled_bytes;
  double outlasting_bytes;
  double objects;
};
sites::Extension<CensusRecord> census_records;

// Written by the keeper. A second's delay does no harm, so they need no ordering.
Published<bool> may_sample_heap;
Published<bool> may_request_collections;

// Over less time, too few samples tell a site's rate.
constexpr Millis kLeastSettlingTime = 3 * kSecond;

template <typename Visit>
void for_each_managed_site(Visit visit) {
  const os::Guard guard(sites::lock);
  for (sites::Site* site : sites::table::all()) {
    if (site->stack.is_managed) visit(site->sampled, census_records.of(site));
  }
}

}  // namespace

sites::Site* managed_site_of(const LineWalk& walk) {
  if (!service::switches.get()->sampling.get() || walk.lines().empty()) return nullptr;
  sites::Stack stack{};
  stack.is_managed = true;
  sites::append_lines(stack, walk);
  // A compiler changes the frames around the program's line as it inlines, yet it is one site.
  for (uint32_t own = 0; own < stack.size; ++own) {
    if ((stack.frames[own] & abi::kOwnLineBit) == 0) continue;
    stack.size -= own;
    stack.identity = stack.lines = 1;
    __builtin_memmove(stack.frames, stack.frames + own, stack.size * sizeof *stack.frames);
    break;
  }
  sites::Site* site = sites::table::find_or_add(stack, heap::kLargeClass);
  if (site == nullptr) {
    ++sites::table::counts.dropped_samples;
    return nullptr;
  }
  site->requested_bytes = site->slot_bytes = 1;
  site->sampled.live_samples = 1;  // so it is not forgotten before the census ends
  return site;
}

void HeapWatch::note_level(uint64_t bytes) {
  policy_.note_level(os::monotonic_ms(), bytes);
  announce_heap(bytes);
  {
    const os::Guard guard(sites::lock);
    garbage::note_collections(++collections_);  // They free buffers too.
  }
  // malloc's heap may never grow enough to start it.
  if (policy_.is_growing() && !service::running() && service::may_be_used()) {
    const os::Guard guard(service::lock);
    service::start();
  }
}

void HeapWatch::note_whole_collection() {
  policy_.note_whole_collection(os::monotonic_ms());
  has_collected_ = true;
}

bool HeapWatch::should_collect() {
  return is_sampling_ && may_request_collections.get() &&
         policy_.should_collect(os::monotonic_ms());
}

bool HeapWatch::wants_sampler() const {
  return policy_.is_growing() && service::running() && may_sample_heap.get();
}

void HeapWatch::note_sampler_started() {
  policy_.note_sampler_start(os::monotonic_ms());
  is_sampling_ = true;
  has_collected_ = false;
  last_ = before_last_ = settled_ = settled_before_ = {};
}

void HeapWatch::note_sampler_stopped() {
  is_sampling_ = false;
  finish_census(0);
}

// What was born while the collector marked is kept unseen, hence the census before the last.
void HeapWatch::begin_census(uint64_t newest_sample) {
  if (has_collected_ && before_last_.at >= settled_.at + kLeastSettlingTime) {
    settled_before_ = settled_;
    settled_ = before_last_;
    for_each_managed_site([](sites::Sampled&, CensusRecord& record) { record.survivors.age(); });
  }
  has_collected_ = false;
  before_last_ = last_;
  last_ = {max(newest_sample, last_.sample), os::monotonic_ms()};
}

void HeapWatch::count(const sites::Site& site, uint64_t sample, double bytes,
                      double objects) const {
  CensusRecord& record = census_records.of(&site);
  (sample <= settled_.sample ? record.settled_bytes : record.unsettled_bytes) += bytes;
  if (sample <= settled_before_.sample) record.outlasting_bytes += bytes;
  record.objects += objects;
}

void HeapWatch::finish_census(size_t interval_bytes) const {
  const Millis between = settled_before_.at != 0 ? settled_.at - settled_before_.at : 0;
  const auto most_bytes = static_cast<double>(policy_.most_site_bytes());
  for_each_managed_site([&](sites::Sampled& sampled, CensusRecord& record) {
    const double all_bytes = record.settled_bytes + record.unsettled_bytes;
    record.survivors.count(record.settled_bytes, record.outlasting_bytes, most_bytes);
    const double bytes = record.survivors.live_bytes(record.unsettled_bytes, interval_bytes,
                                                     between, last_.at - settled_.at);
    const double objects = all_bytes > 0 ? record.objects * bytes / all_bytes : 0;
    // What was allocated and freed between two censuses is not seen.
    sampled.allocated_bytes += max(bytes - sampled.live_bytes, 0.0);
    sampled.allocated_objects += max(objects - sampled.live_objects, 0.0);
    sampled.live_bytes = bytes;
    sampled.live_objects = objects;
    sampled.live_bytes_variance = bytes * static_cast<double>(interval_bytes);
    sampled.live_samples = all_bytes > 0 ? 1 : 0;
    record = {record.survivors, 0, 0, 0, 0};
  });
}

void start_heap_watch() { census_records.reserve(); }

void review_heap_watch(const Context& context) {
  may_sample_heap.set(context.is_switched_on);
  may_request_collections.set(context.tolerates);
}

}  // namespace oakum::runtimes
