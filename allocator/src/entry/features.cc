// The one list of features, in the order in which the keeper calls them.
#include "adoption/adopter.h"
#include "compaction/compactor.h"
#include "placement/placement.h"
#include "quarantine/marking.h"
#include "reclaim/reclaim.h"
#include "runtimes/runtime.h"
#include "scan/scanner.h"
#include "spill/spill.h"
#include "stats/publisher.h"
#include "usage/usage.h"

namespace oakum {

// A scan's clients come after it, and reclaim pins sites before spill routes them.
constexpr const Feature* kFeatures[] = {
    &scan::feature,       &reclaim::feature,  &quarantine::feature, &spill::feature,
    &compaction::feature, &adoption::feature, &placement::feature,  &runtimes::feature,
    &stats::feature,      &usage::feature};

constinit const std::span<const Feature* const> features = kFeatures;

}  // namespace oakum
