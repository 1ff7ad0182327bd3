// The bytes of a usage file, as abi/usage.h lays them out.
#pragma once

#include "base/text.h"

namespace oakum::exact {

// Of the process as it is now. For the service thread.
class Profile {
 public:
  explicit Profile(bool at_exit);
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  // Empty if there was no memory for it.
  View bytes() const { return {pointer_to<char>(memory_), size_}; }

 private:
  uintptr_t memory_ = 0;
  size_t room_ = 0;
  size_t size_ = 0;
};

}  // namespace oakum::exact
