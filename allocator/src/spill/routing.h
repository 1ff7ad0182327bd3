// Carries out routing_policy.h: tells which sites grow, and sends their objects to the spill file.
#pragma once

#include "service/pressure.h"
#include "sites/samples.h"

namespace oakum::routing {

// With sites::lock, at a sample that stands for `added_bytes`. `placed_bytes` are in other pools.
void note_sample(sites::Site* site, const sites::Request& request, uint64_t added_bytes,
                 uint64_t placed_bytes);

// These are for the keeper. Sites are judged about once a second, whether or not it is allowed.
void allow(bool is_allowed);
void set_patience(const Pressure::Room& room);
void review_sites(Millis now, bool has_never_been_short);

}  // namespace oakum::routing
