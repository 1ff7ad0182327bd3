// Which lifetime class a site's samples put it in.
//
// The share of objects that outlive each band of ages is the Kaplan-Meier estimate: the product,
// over the bands so far, of the share of those at risk that did not die there. A live sample is at
// risk for as far as it has got, and says nothing about later ages.
#pragma once

#include "sites/lifetimes.h"

namespace oakum::policy {

constexpr double kTailShare = 0.05;
constexpr uint32_t kLeastDeaths = 3;
constexpr Millis kImmortalFrom = 10 * kSecond;

inline double dead_weight(const sites::Deaths& deaths) {
  double weight = 0;
  for (const double in_band : deaths.weight) weight += in_band;
  return weight;
}

// The estimate falls to zero whenever the oldest object dies, however many younger ones there are,
// so it is believed only once most objects have died.
inline bool is_mostly_dead(const sites::Deaths& deaths, const sites::Survivors& survivors) {
  return deaths.samples >= kLeastDeaths && dead_weight(deaths) >= survivors.weight;
}

// `sampled_for` is how long ago the process began to take samples.
inline abi::Lifetime classify(const sites::Deaths& deaths, const sites::Survivors& survivors,
                              Millis sampled_for) {
  constexpr size_t kLastBand = sites::kAgeBands - 1;
  const auto oldest = static_cast<Millis>(survivors.oldest_age);
  if (deaths.samples == 0 && oldest >= max(kImmortalFrom, sampled_for / 2)) {
    return abi::Lifetime::kImmortal;
  }
  double at_risk[sites::kAgeBands + 1] = {};
  for (size_t band = sites::kAgeBands; band-- != 0;) {
    at_risk[band] = at_risk[band + 1] + deaths.weight[band] + survivors.outlasting[band];
  }
  double outliving = 1;
  for (size_t band = 0; band < kLastBand; ++band) {
    if (deaths.weight[band] != 0) outliving *= 1 - deaths.weight[band] / at_risk[band];
    if (outliving > kTailShare) continue;
    return is_mostly_dead(deaths, survivors) ? static_cast<abi::Lifetime>(band + 1)
                                             : abi::Lifetime::kUnknown;
  }
  const bool seen_longer = deaths.weight[kLastBand] != 0 || sites::band_of(oldest) == kLastBand;
  return seen_longer ? abi::Lifetime::kLonger : abi::Lifetime::kUnknown;
}

inline double mean_age(const sites::Deaths& deaths, const sites::Survivors& survivors) {
  double total_age = survivors.total_age;
  for (size_t band = 0; band < sites::kAgeBands; ++band) {
    total_age += deaths.weight[band] * deaths.mean_age[band];
  }
  return total_age / max(dead_weight(deaths) + survivors.weight, 1.0);
}

struct PredictionScores {
  uint64_t exact;
  uint64_t one_off;
  uint64_t wrong;
};

// Ends a census. A prediction is scored once, against the first class that its site is given.
inline void conclude(sites::Lifetimes& site, Millis sampled_for, PredictionScores& scores) {
  site.measured = classify(site.deaths, site.survivors, sampled_for);
  site.mean_age = static_cast<float>(mean_age(site.deaths, site.survivors));
  site.mostly_dead = is_mostly_dead(site.deaths, site.survivors);
  site.survivors = {};
  if (site.was_measured || site.measured == abi::Lifetime::kUnknown) return;
  site.was_measured = true;
  if (site.predicted == abi::Lifetime::kUnknown) return;
  const int off = __builtin_abs(static_cast<int>(site.measured) - static_cast<int>(site.predicted));
  ++(off == 0 ? scores.exact : off == 1 ? scores.one_off : scores.wrong);
}

}  // namespace oakum::policy
