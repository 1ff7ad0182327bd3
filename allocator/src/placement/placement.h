// placement/ learns how long each site's objects live, and packs those that last into huge pages.
#pragma once

#include "service/feature.h"

namespace oakum::placement {

extern const Feature feature;

// See sites/rare_site_sampler.h. Threads notice a change at their next slow path.
extern Published<uint8_t> search_epoch[heap::kClassCount];

// At a sample that was taken while its class took new memory. The caller holds sites::lock.
void notice_growth(sites::Site* site, uint64_t heap_bytes);

}  // namespace oakum::placement
