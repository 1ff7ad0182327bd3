#pragma once

#include "support/random.h"
#include "walk/model.h"

namespace test {

// One thread's part in the walk. All walkers share one table of objects, so they resize and free
// each other's.
class Walker {
 public:
  explicit Walker(uint64_t seed) : random_(seed) {}

  // Any call at all, on a set of objects that stays the same size.
  void churn(size_t steps);
  // Adds about this much to the hoard, from several call sites that also free some of it.
  void hoard(size_t bytes);
  // Any call at all, on the hoard.
  void disturb_hoard(size_t steps);
  // Checks and rewrites the newest part of the hoard.
  void use_hoard(size_t objects);

  uint64_t draw_seed() { return random_.next(); }

  // Whether a hole in the spill file was seen to be used again.
  static bool refilled_a_hole();
  // These need the other walkers to have stopped.
  static void check_everything();
  static void free_everything();

 private:
  void step(Slot& slot);
  size_t draw_size();
  Object allocate();
  void resize(Object& object, size_t bytes);
  size_t hoard_one();

  Random random_;
  bool may_look_for_refill_ = false;
};

}  // namespace test
