// Sites for reclaim to work on. Each grows by objects that stay reachable, so the only lost objects
// are those that a test loses, and the count of reclaimed ones says exactly which have gone.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "support/leak.h"
#include "support/process.h"
#include "support/scans.h"

#define RECLAIM_AT_ONCE "OAKUM_MODE=reclaim OAKUM_STALE_AFTER=100ms"

namespace test {

// Deeper than a site is long, so that whoever calls it, each `kSite` is one site.
template <int kSite, int kDepth = 14>
__attribute__((noinline)) void* allocate_at(size_t bytes) {
  if constexpr (kDepth == 0) {
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): its callers leak on purpose
    return opaque(malloc(bytes + opaque(kSite) - kSite));
  } else {
    return opaque(allocate_at<kSite, kDepth - 1>(bytes));
  }
}

class GrowingSite {
 public:
  GrowingSite(size_t object_bytes, Leak::Allocate allocate)
      : object_bytes_(object_bytes), allocate_(allocate), filler_(object_bytes, allocate) {
    filler_.grow_until_watched();
  }

  void grow() {
    owed_bytes_ += 4 * kKiB;
    filler_.grow(owed_bytes_ - owed_bytes_ % object_bytes_);
    owed_bytes_ %= object_bytes_;
  }

  // In the watched heap, and filled with `fill`.
  void* new_object(uint8_t fill) {
    void* object = nullptr;
    CHECK(eventually([&] {
      free(object);
      object = allocate_(object_bytes_);
      if (backing_of(object) != Backing::kOther) return true;
      grow();
      return false;
    }));
    return memset(object, fill, object_bytes_);
  }

  // What was allocated before then shares no span with what comes after.
  void fill_span() { filler_.grow(256 * kKiB); }

  void lose(size_t count) {
    run_apart([&] {
      for (size_t index = 0; index < count; ++index) new_object(0);
    });
  }

  // It would abort at the free if the object had been reclaimed and its slot not used again.
  void check_and_free(void* object, uint8_t fill) const {
    CHECK(is_filled_with(object, object_bytes_, fill));
    free(object);
  }

  bool is_intact() const { return filler_.is_intact(); }

 private:
  size_t object_bytes_;
  Leak::Allocate allocate_;
  Leak filler_;
  size_t owed_bytes_ = 0;
};

// Asks for one scan after another, sooner than reclaim's budget would have them, and does `step`
// meanwhile. Returns the stats that satisfied `is_done`.
template <typename Step, typename Condition>
abi::Totals scan_until(Step step, Condition is_done) {
  abi::Totals seen{};
  uint64_t asked_at = 0;
  bool is_met = false;
  // The bound is in scans, which are rare on a busy machine, and each has a deadline of its own.
  for (int scans = 0; scans < 60 && !is_met; ++scans) {
    const uint64_t before = totals().scans_total;
    const bool has_gone_on = eventually([&] {
      step();
      seen = totals();
      if (now_ms() >= asked_at + 500) {
        request_scan();
        asked_at = now_ms();
      }
      is_met = is_done(seen);
      return is_met || seen.scans_total != before;
    });
    if (!has_gone_on) break;
  }
  CHECK_THAT(is_met, "%lu objects reclaimed and %lu unreachable; %lu scans, the last in state %u",
             seen.reclaimed_objects_total, seen.unreachable_objects, seen.scans_total,
             static_cast<unsigned>(seen.scan_state));
  return seen;
}

// Until exactly so many have been reclaimed in all, and two more scans have left it at that.
template <typename Step>
void expect_reclaimed(uint64_t objects, Step step) {
  const uint64_t scans = scan_until(step, [&](const abi::Totals& seen) {
                           return seen.reclaimed_objects_total >= objects;
                         }).scans_total;
  const abi::Totals later =
      scan_until(step, [&](const abi::Totals& seen) { return seen.scans_total >= scans + 2; });
  CHECK_THAT(later.reclaimed_objects_total == objects, "%lu objects were reclaimed, not %lu",
             later.reclaimed_objects_total, objects);
}

}  // namespace test
