// What a site's samples have shown of how long its objects live. Each sample is weighted by the
// number of objects that it stands for.
#pragma once

#include "abi/segment.h"
#include "base/basics.h"

namespace oakum::sites {

// Band n holds the ages of class n + 1: under 10 ms, under 100 ms, and so on, then all the rest.
constexpr size_t kAgeBands = 7;

constexpr size_t band_of(Millis age) {
  size_t band = 0;
  for (Millis bound = 10; band + 1 < kAgeBands && age >= bound; bound *= 10) ++band;
  return band;
}

struct Deaths {
  double weight[kAgeBands];
  float mean_age[kAgeBands];
  uint32_t samples;

  void add(Millis age, double objects) {
    const size_t band = band_of(age);
    weight[band] += objects;
    mean_age[band] +=
        static_cast<float>((static_cast<double>(age) - mean_age[band]) * objects / weight[band]);
    samples += samples != ~0U ? 1 : 0;
  }
};

// The samples that are still live, counted afresh at each census.
struct Survivors {
  // By the last band whose deaths they have outlasted, taking those to be at their mean age.
  float outlasting[kAgeBands];
  float weight;
  float total_age;
  float oldest_age;

  void add(Millis age, float objects, const Deaths& deaths) {
    const size_t band = band_of(age);
    const auto exact_age = static_cast<float>(age);
    if (exact_age >= deaths.mean_age[band]) {
      outlasting[band] += objects;
    } else if (band != 0) {
      outlasting[band - 1] += objects;
    }
    weight += objects;
    total_age += exact_age * objects;
    oldest_age = max(oldest_age, exact_age);
  }
};

struct Lifetimes {
  abi::Lifetime measured;
  abi::Lifetime predicted;
  // The mean of the ages reached so far, by the dead and the live alike, at the last census.
  float mean_age;
  bool mostly_dead;
  bool was_measured;  // at any time
  bool in_survey;
  uint64_t samples;
  Deaths deaths;
  Survivors survivors;

  abi::Lifetime expected() const {
    return measured != abi::Lifetime::kUnknown ? measured : predicted;
  }
};

}  // namespace oakum::sites
