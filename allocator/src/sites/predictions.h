// The agent's lifetime predictions, by site id. Callers hold sites::lock.
#pragma once

#include "abi/segment.h"
#include "base/basics.h"

namespace oakum::sites {

struct Predictions {
  abi::Prediction* records;  // in rising order of site_id
  size_t count;

  abi::Lifetime of(uint64_t site_id) const {
    size_t low = 0;
    for (size_t high = count; low < high;) {
      const size_t middle = (low + high) / 2;
      if (records[middle].site_id < site_id) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    const bool known = low < count && records[low].site_id == site_id &&
                       static_cast<uint32_t>(records[low].lifetime) < abi::kLifetimeCount;
    return known ? records[low].lifetime : abi::Lifetime::kUnknown;
  }
};

}  // namespace oakum::sites
