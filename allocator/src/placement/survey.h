#pragma once

#include "sites/site.h"
#include "stats/segment_file.h"

namespace oakum {

// Writes the survey slot, a few records at a time so that it needs no buffer of that size. It
// belongs to the keeper, which alone forgets sites. Zeroed memory is a survey that was never taken.
class Survey {
 public:
  // Does nothing if it is too soon, or if nothing has changed.
  void publish(Millis now, const SegmentFile& file);

 private:
  // Returns a digest of what the chosen sites' records would say.
  uint64_t choose_sites();
  void choose_most_sampled(size_t up_to, bool only_awaiting);
  bool write(const SegmentFile& file);

  Millis again_at_;
  uint64_t sequence_;
  uint64_t written_digest_;
  size_t count_;
  sites::Site* chosen_[abi::kMaxSiteLifetimes];
};

}  // namespace oakum
