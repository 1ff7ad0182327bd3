// One thread's share of the work: a hot set that is touched and replaced all the time and, in
// between, objects of the same size that are never freed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "check.h"
#include "leaked_objects.h"
#include "pacer.h"
#include "pattern.h"
#include "shape.h"
#include "sites.h"

namespace workload {

class Worker {
 public:
  Worker(const Shape& shape, uint64_t seed) : shape_(shape), seed_(seed), leaked_(shape, ~seed) {}

  LeakedObjects& leaked() { return leaked_; }

  void MakeHotSet(size_t objects) {
    hot_.resize(objects);
    for (Slot& slot : hot_) {
      Replace(slot, HotSite(shape_.api, shape_.object_bytes));
    }
    touch_pacer_ = Pacer(static_cast<double>(objects));
    churn_pacer_ = Pacer(static_cast<double>(objects) / 4);
  }

  void Leak(size_t objects, double per_second) {
    quota_ += objects;
    leak_pacer_ = Pacer(per_second);
  }

  // Goes round and round the leaked objects, which makes them a data set instead.
  void Use(Access access, double per_second) {
    access_ = access;
    use_pacer_ = Pacer(per_second);
  }

  // Does whatever has come due.
  void Tick() {
    for (uint64_t due = std::min(leak_pacer_.Due(), quota_ - leaked_.count()); due > 0; --due) {
      LeakOne();
      // From a moving window: cache misses all over the set would limit the rate of a small leak.
      ReplaceHot(leaked_.count() + (Random() % 256));
    }
    for (uint64_t due = churn_pacer_.Due(); due > 0; --due) {
      ReplaceHot(Random());
    }
    for (uint64_t due = touch_pacer_.Due(); due > 0; --due) {
      const Slot& slot = hot_[next_touch_++ % hot_.size()];
      Touch(slot.words, slot.seed, Access::kWrite);
    }
    if (access_ != Access::kNone && leaked_.count() > 0) {
      for (uint64_t due = use_pacer_.Due(); due > 0; --due) {
        next_use_ = (next_use_ + 1) % leaked_.count();
        leaked_.Use(next_use_, access_);
      }
    }
  }

  void VerifyHotSet() const {
    for (const Slot& slot : hot_) {
      Check(Intact(slot.words, slot.seed), "a hot object is intact");
    }
  }

 private:
  struct Slot {
    Words words;
    uint64_t seed = 0;
  };

  uint64_t Random() { return RandomWord(seed_, draws_++); }

  void Replace(Slot& slot, uint64_t* object) {
    Release(shape_.api, slot.words.data());
    slot = {{object, shape_.object_bytes / sizeof(uint64_t)}, Random()};
    Fill(slot.words, slot.seed);
  }

  // Inlined, like LeakOne, so that hot and leaked objects are allocated at the same stack depth.
  [[gnu::always_inline]] void ReplaceHot(uint64_t position) {
    Replace(hot_[position % hot_.size()], HotSite(shape_.api, shape_.object_bytes));
  }

  [[gnu::always_inline]] void LeakOne() {
    if (shape_.api == Api::kRealloc) {
      leaked_.GrowBuffer();
      return;
    }
    const auto site = kLeakSites[Random() % shape_.sites];
    for (bool leaks = false; !leaks;) {
      uint64_t* object = site(shape_.api, shape_.object_bytes);
      leaks = Random() % shape_.one_in == 0;
      if (leaks) {
        leaked_.Add(object);
      } else {
        Replace(in_flight_[Random() % in_flight_.size()], object);
      }
    }
    if (shape_.lesser_every != 0 && leaked_.count() % shape_.lesser_every == 0) {
      Slot dropped;
      Replace(dropped, LesserSite(shape_.api, shape_.object_bytes));
    }
  }

  Shape shape_;
  uint64_t seed_;
  uint64_t draws_ = 0;

  std::vector<Slot> hot_;
  Pacer touch_pacer_;
  Pacer churn_pacer_;
  size_t next_touch_ = 0;

  LeakedObjects leaked_;
  std::vector<Slot> in_flight_{64};  // the leaking site's objects that will be freed after all
  Pacer leak_pacer_;
  size_t quota_ = 0;

  Access access_ = Access::kNone;
  Pacer use_pacer_;
  size_t next_use_ = 0;
};

}  // namespace workload
