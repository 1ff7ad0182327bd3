// Lets the program install a seccomp filter, and keeps the allocator within it.
#pragma once

#include <errno.h>

#include "os/sandbox.h"

namespace oakum {

// Lives across the call that installs the filter. The service threads end before that call, and
// are born again under the filter if it lets them work: left outside, they would be a way out of
// the sandbox.
class Confinement {
 public:
  explicit Confinement(const os::sandbox::Request& request);
  // False if the threads could not end, because the kernel would not make the heap private.
  bool is_ready() const { return is_ready_; }
  void finish(bool was_granted);

 private:
  enum class Role : uint8_t {
    kOwner,     // holds the service's lock
    kOutsider,  // in a child of a raw clone, or a signal handler that interrupted a slow path
    kGuest,     // in a child of vfork, whose filter is not the parent's
  };

  static Role current_role();
  bool stop_service_threads();

  os::sandbox::Installation installation_;
  Role role_;
  bool was_running_ = false;
  bool is_ready_ = true;
};

template <typename Install>
auto with_new_filter(const os::sandbox::Request& request, Install install) -> decltype(install()) {
  Confinement confinement(request);
  if (!confinement.is_ready()) {
    errno = ENOMEM;
    return -1;
  }
  const auto result = install();
  confinement.finish(request.was_granted(result));
  return result;
}

}  // namespace oakum
