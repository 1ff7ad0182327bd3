// What happens to a sampled allocation. The calling thread must have a ThreadState of its own.
#pragma once

#include "sites/routes.h"
#include "sites/samples.h"

namespace oakum::sampling {

struct Outcome {
  // The site's pools, if it is routed or placed. The object is then not counted, since the caller
  // will try them in its place.
  sites::routes::Route route;
  void* sampled_object;  // if set, this is on record instead, and must take the object's place
  bool is_likely_kept;   // see policy::keeps_its_objects()
  bool is_fleeting;      // its site's objects die at once, on the whole
};

// Attributes `object` to its site, which may turn out to be growing. Unless `may_replace`, it is
// the object itself that goes on record.
Outcome record(const sites::Request& request, uintptr_t object, bool may_replace);
// The same, for a caller that holds sites::lock.
Outcome record_locked(const sites::Request& request, uintptr_t object, bool may_replace);

}  // namespace oakum::sampling
