// One line that leaks under thousands of stacks makes thousands of sites, each too small to be
// published. A remainder is the sum of such sites that share their innermost frame, or their
// line of a script.
#pragma once

#include "base/callback.h"
#include "sites/site.h"
#include "stats/site_history.h"

namespace oakum::stats {

// Zeroed memory has none. Each publication adds every site that holds anything, under sites::lock,
// and then finishes.
class Remainders {
 public:
  static constexpr size_t kMost = 4;

  struct Remainder {
    void add_published(const abi::Site& site);
    void add_unpublished(sites::Site& site, const abi::Site& figures);
    void finish(size_t levels, Millis now);

    uint64_t key;  // 0 while it is vacant
    // Of published sites too, since they come and go. Their own histories are then taken off.
    History history;
    uint64_t unpublished_bytes;
    // A stack that most of the bytes share for long, and the newest site's, which may do better.
    sites::Stack stacks[2];

    struct Sums {
      abi::Site record;
      double variance;
      uint64_t published_bytes;
      uint64_t bytes_by_shared_frames[2][abi::kMaxFrames + 1];
      const sites::Site* newest;
    } sums;
  };

  // Null unless the site belongs to one.
  Remainder* of(const sites::Site& site);
  // For an unpublished site that belongs to none.
  void nominate(const sites::Site& site, uint64_t bytes);
  void finish(size_t levels, Millis now, Callback<const abi::Site&> publish);

 private:
  struct Nominee {
    uint64_t key;
    uint64_t bytes;
    uint32_t sites;
  };

  Remainder all_[kMost];
  Nominee nominees_[256];
};

}  // namespace oakum::stats
