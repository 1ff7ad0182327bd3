#include "usage/usage.h"

#include "service/service.h"
#include "service/settings.h"
#include "sites/site_table.h"
#include "usage/access_poller.h"
#include "usage/usage_report.h"

namespace oakum::usage {
namespace {

OAKUM_TABLE PerKeeper<AccessPoller> poller;

// The fast heap is not aged. A site's samples tell how much of it is old enough to be stale, and
// its old sampled objects tell what share of that lies untouched.
void estimate_staleness() {
  if (sampled_objects::table == nullptr) return;
  const os::Guard guard(sites::lock);
  for (sites::Site* site : sites::table::all()) {
    site->sampled.looked_at_bytes = site->sampled.untouched_bytes = 0;
  }
  const uint64_t stale_after_ns = settings.stale_after * 1'000'000;
  for (const SampledObject& sampled : sampled_objects::table->all) {
    const policy::Sightings& sightings = sampled.sightings;
    if (sampled.state != SampledObject::kLive || sightings.watched_for_ns() < stale_after_ns)
      continue;
    const double bytes = sampled.weight * static_cast<double>(sampled.bytes);
    for (sites::Site* site = sampled.entry->sites; site != nullptr; site = usage_log::next(site)) {
      site->sampled.looked_at_bytes += bytes;
      if (sightings.untouched_for_ns() >= stale_after_ns) site->sampled.untouched_bytes += bytes;
    }
  }
}

// A full cache goes on touching or replacing its objects. A leak whose load has stopped does
// neither.
void estimate_reuse() {
  constexpr uint64_t kMsNs = 1'000'000;
  if (sampled_objects::table == nullptr || usage_log::current == nullptr) return;
  const os::Guard guard(sites::lock);
  for (sites::Site* site : sites::table::all()) {
    site->sampled.represented_bytes = site->sampled.reused_bytes = 0;
  }
  const uint64_t now_ns = usage_log::now_ns();
  for (const SampledObject& sampled : sampled_objects::table->all) {
    if (sampled.state != SampledObject::kLive || sampled.born_ns + kSecond * kMsNs > now_ns)
      continue;
    const double bytes = sampled.weight * static_cast<double>(sampled.bytes);
    const uint64_t used_ns = max(sampled.born_ns, sampled.sightings.used_after_ns());
    const Millis used_at = (usage_log::current->began_ns + used_ns) / kMsNs;
    for (sites::Site* site = sampled.entry->sites; site != nullptr; site = usage_log::next(site)) {
      sites::Sampled& sums = site->sampled;
      sums.represented_bytes += bytes;
      if (sums.rose_at != 0 && used_at > sums.rose_at + kSecond / 2) sums.reused_bytes += bytes;
    }
  }
}

void review(Context& context) {
  poller->review(context.is_switched_on && !service::switches.get()->out_of_mappings.get());
  estimate_staleness();
  estimate_reuse();
}

void start(Context& context) {
  usage_log::links.reserve();
  usage_report::reset();
  poller.build();
  poller->start(context.scratch);
  review(context);
}

Millis run(Context& context) {
  if (context.is_new_second && stats::publisher() != nullptr) {
    usage_report::publish(context.now, *stats::publisher());
  }
  return os::kForever;
}

}  // namespace

int save(const Path& path) {
  if (stats::publisher() == nullptr) return ENOMEM;
  poller->look_at_all();
  stats::publish_now();
  return usage_report::save(path, *stats::publisher());
}

constinit const Feature feature{.start = start,
                                .review = review,
                                .run = run,
                                .wake = [](Context&) { return poller->take_turn(); },
                                .after_fork_in_child = sampled_objects::forget_in_child,
                                .without_keeper = sampled_objects::make_room};

}  // namespace oakum::usage
