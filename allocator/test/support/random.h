#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "support/harness.h"

namespace test {

// SplitMix64.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // The same on every run, unless SEED is set.
  static Random seeded() {
    const char* text = getenv("SEED");
    const unsigned long seed = text != nullptr ? strtoul(text, nullptr, 0) : 1;
    fprintf(stderr, "SEED=%lu\n", seed);
    return Random(seed);
  }

  uint64_t next() {
    uint64_t bits = state_ += 0x9e37'79b9'7f4a'7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58'476d'1ce4'e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d0'49bb'1331'11eb;
    return bits ^ (bits >> 31);
  }

  uint64_t below(uint64_t limit) { return next() % limit; }
  uint64_t between(uint64_t least, uint64_t most) { return least + below(most - least + 1); }
  bool one_in(uint64_t count) { return below(count) == 0; }

 private:
  uint64_t state_;
};

}  // namespace test
