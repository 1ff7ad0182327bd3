// A seccomp filter that we did not see installed cannot be read. It may kill at any call, even at
// the fork of a copy that would try the others. All we have to go by is where it came from.
#pragma once

#include "os/pause_thread.h"

namespace oakum::os {

enum class FilterOrigin : uint8_t {
  kUnknown,
  kParent,   // which has as many filters, and so has forked under them
  kRuntime,  // of a container: one filter that must serve any program, and refuses with an error
};

// Large.
struct Lineage {
  FilterOrigin origin_of_filters(uint64_t count) const {
    if (parent.filter_count() >= count) return FilterOrigin::kParent;
    // The runtime is out of sight, unless the container shares the node's PID namespace.
    const bool is_runtime =
        parent_id == 0 || parent.name().starts_with("containerd-shim") || parent.name() == "conmon";
    return is_runtime && count == 1 ? FilterOrigin::kRuntime : FilterOrigin::kUnknown;
  }

  const int parent_id;
  const pause::ThreadStatus parent{parent_id, parent_id};
};

}  // namespace oakum::os
