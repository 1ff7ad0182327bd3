#pragma once

#include "usage/access_bits.h"
#include "usage/sampled_objects.h"

namespace oakum {

// Looks at the sampled objects, between the keeper's rounds. It belongs to the keeper.
class AccessPoller {
 public:
  // `scratch` is a memory file, through which an object can be read whatever its protection.
  void start(const os::File& scratch);
  // Once a second. Unless it is allowed, no sampled object is taken, and those that there are
  // become objects like any other.
  void review(bool allowed) const;

  // Takes the looks that are due. Returns the time until the next turn.
  Millis take_turn();
  void look_at_all();

 private:
  struct Visit {
    SampledObject* sampled;
    Cell cell;
    uint64_t born_ns;
    bool is_due;
  };

  bool kernel_tells_accesses();
  bool must_pass_too_much() const;
  static void stand_down();
  void earn(uint64_t now_ns);
  // Lists the sampled objects by address, up to the last that is due. Returns when the next is.
  uint64_t plan(uint64_t now_ns, bool all);
  void look(uint64_t began_ns, bool all);
  void look_at(const Visit& visit, const os::MappingUse& use, uint64_t began_ns, bool all);
  uint64_t digest_of(uintptr_t start, size_t bytes, uint64_t& first_word) const;

  os::AccessBits bits_;
  os::File scratch_;
  bool works_ = false;
  uint64_t first_look_ns_ = 0;
  uint64_t earned_at_ns_ = 0;
  uint64_t process_cpu_ns_ = 0;
  double cores_ = 1;  // that the process is charged for
  size_t visit_count_ = 0;
  Visit visits_[policy::sampled_objects::kMost] = {};
};

}  // namespace oakum
