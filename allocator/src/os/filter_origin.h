// A seccomp filter that we did not see installed cannot be read. It may kill at any call, even at
// the fork of a copy that would try the others. All we have to go by is where it came from.
#pragma once

#include <initializer_list>
#include <new>

#include "os/proc_thread.h"

namespace oakum::os {

enum class FilterOrigin : uint8_t {
  kUnknown,
  kParent,   // which has as many filters, and so has forked under them
  kRuntime,  // of a container: one filter that must serve any program, and refuses with an error
};

// Large.
class Lineage {
 public:
  // `loader_id` is the process that loaded this library, which may since have forked this one.
  explicit Lineage(int parent_id, int loader_id = 0)
      : loader_id_(loader_id), ancestor_id_(parent_id), ancestor_(parent_id, parent_id) {}

  FilterOrigin origin_of_filters(uint64_t count) {
    const bool is_inherited = ancestor_.filter_count() >= count;
    if (count == 1 && leads_to_runtime()) return FilterOrigin::kRuntime;
    return is_inherited ? FilterOrigin::kParent : FilterOrigin::kUnknown;
  }

 private:
  void move_to(int id) {
    ancestor_id_ = id;
    new (&ancestor_) ThreadStatus(id, id);
  }

  // Few programs are a container's first process. Whichever is must not have made the filter.
  bool leads_to_runtime() {
    constexpr int kMostGenerations = 16;
    bool was_given_filter = true;
    for (int left = kMostGenerations; left != 0 && ancestor_.filter_count() == 1; --left) {
      was_given_filter = ancestor_id_ == loader_id_ || makes_no_filter(ancestor_.name());
      move_to(ancestor_.parent());
    }
    // The runtime is out of sight, unless the container shares the node's PID namespace.
    const View name = ancestor_.name();
    return was_given_filter &&
           (ancestor_id_ == 0 || name.starts_with("containerd-shim") || name == "conmon");
  }

  static bool makes_no_filter(View name) {
    bool found = name.starts_with("npm ");
    for (const View known : {"sh", "ash", "bash", "dash", "tini", "tini-static", "dumb-init",
                             "docker-init", "catatonit", "s6-svscan", "runsvdir", "supervisord"}) {
      found |= name == known;
    }
    return found;
  }

  const int loader_id_;
  int ancestor_id_;
  ThreadStatus ancestor_;
};

}  // namespace oakum::os
