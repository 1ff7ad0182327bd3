// What happens to a sampled allocation. The calling thread must have a ThreadState of its own.
#pragma once

#include "sites/routes.h"
#include "sites/samples.h"

namespace oakum::sampling {

// Attributes `object` to its site, which may turn out to be growing. Returns the site's pools if it
// is routed or placed; the object is then not counted, since the caller will try them in its place.
// If it sets `sampled_object`, that is on record instead, and the caller must use it in the
// object's place.
sites::routes::Route record(const sites::Request& request, uintptr_t object, bool may_route,
                            void** sampled_object = nullptr);
// The same, for a caller that holds sites::lock.
sites::routes::Route record_locked(const sites::Request& request, uintptr_t object, bool may_route,
                                   void** sampled_object);

}  // namespace oakum::sampling
