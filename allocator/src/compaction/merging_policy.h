// Which sparse pages are worth merging, and where in an image each run of them goes.
#pragma once

#include "base/basics.h"

namespace oakum::policy {

// The parts of one page that hold live objects. With 4 KiB pages, a part is 16 bytes.
struct PageMask {
  static constexpr size_t kParts = 256;

  uint64_t words[kParts / 64];

  bool empty() const { return (words[0] | words[1] | words[2] | words[3]) == 0; }
  bool overlaps(const PageMask& other) const {
    return ((words[0] & other.words[0]) | (words[1] & other.words[1]) |
            (words[2] & other.words[2]) | (words[3] & other.words[3])) != 0;
  }
  bool contains(const PageMask& other) const {
    return !other.overlaps({{~words[0], ~words[1], ~words[2], ~words[3]}});
  }
  void add(const PageMask& other) {
    for (size_t word = 0; word < kParts / 64; ++word) words[word] |= other.words[word];
  }
};

// How full some spans of one size class are, counting only their pages that hold an object.
struct Occupancy {
  uint64_t spans;
  uint64_t pages;
  uint64_t objects;
  uint64_t parts;  // of pages, that the objects cover

  void add(const Occupancy& other) {
    *this = {spans + other.spans, pages + other.pages, objects + other.objects,
             parts + other.parts};
  }
};

// Whether two such pages have a fair chance of fitting together.
bool can_merge(const Occupancy& occupancy);

// Short runs fit more tightly, but each costs a mapping. A power of two that divides `span_pages`.
size_t run_pages_for(const Occupancy& occupancy, size_t span_pages, size_t mappings_per_span);

// The size of image that leaves the fewest pages in all, counting those that will not fit in it.
size_t image_pages_for(const Occupancy& occupancy, size_t run_pages, size_t span_pages);

// Lays runs of pages over one another. Zeroed memory is a plan with no pages.
class ImagePlan {
 public:
  static constexpr size_t kUsualPages = 2048;
  static constexpr size_t kMaxPages = kUsualPages + kUsualPages / 4;
  static constexpr size_t kMaxRunPages = 16;

  struct Fit {
    uint16_t offset;  // of the run's first page in the image
    uint16_t shared;  // a bit for each page that went in; any other needs a copy of its own
  };

  void begin(size_t pages);
  // Grows the image for a run that mostly conflicts wherever it goes.
  Fit place(const PageMask* run, size_t run_pages);

  size_t pages() const { return pages_; }
  size_t used_pages() const;

 private:
  size_t pages_;
  PageMask taken_[kMaxPages];
};

}  // namespace oakum::policy
