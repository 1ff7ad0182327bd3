// How much of each site adoption has taken out of RAM: by its samples, and by its detached spans.
#pragma once

#include "abi/segment.h"
#include "sites/site.h"

namespace oakum::adoption::site_shares {

// For the keeper.
void reserve();
void update(Millis now);
void describe(const sites::Site& site, abi::Site& record);

}  // namespace oakum::adoption::site_shares
