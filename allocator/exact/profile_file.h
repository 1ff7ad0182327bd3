// Where the profile goes.
#pragma once

#include "os/file.h"

namespace oakum::exact {

class ProfileFile {
 public:
  // From OAKUM_USAGE_FILE, against the directory that the program starts in.
  void configure();

  // These two are for the service thread, and return 0 or an errno. Opening claims the name. A
  // forked child, or a program that finds the name claimed, adds its pid to it.
  int open(bool forked);
  int replace(View content);

  // As far as it is known.
  const Path& path() const { return path_; }

 private:
  bool claim(View name) const;

  Path pattern_;
  Path path_;
  os::File directory_;
  bool too_long_ = false;
};

}  // namespace oakum::exact
