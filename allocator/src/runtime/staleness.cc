#include "runtime/staleness.h"

#include "runtime/settings.h"
#include "runtime/specimens.h"
#include "sites/site_table.h"

namespace oakum::runtime::staleness {

void estimate() {
  for (sites::Site* site = sites::table::first(); site != nullptr; site = site->next) {
    site->sampled.looked_at_bytes = site->sampled.untouched_bytes = 0;
  }
  if (specimens::table == nullptr) return;
  const uint64_t stale_after_ns = settings.stale_after * 1'000'000;
  for (const Specimen& specimen : specimens::table->all) {
    const policy::Sightings& sightings = specimen.sightings;
    if (specimen.state != Specimen::kLive || sightings.watched_for_ns() < stale_after_ns) continue;
    const double bytes = specimen.weight * static_cast<double>(specimen.bytes);
    for (sites::Site* site = specimen.entry->sites; site != nullptr;
         site = site->next_in_usage_entry) {
      site->sampled.looked_at_bytes += bytes;
      if (sightings.untouched_for_ns() >= stale_after_ns) site->sampled.untouched_bytes += bytes;
    }
  }
}

}  // namespace oakum::runtime::staleness
