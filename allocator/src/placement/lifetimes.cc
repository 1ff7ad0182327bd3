#include "placement/lifetimes.h"

#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "heap/metadata.h"
#include "os/file.h"
#include "placement/lifetime_policy.h"
#include "service/cpu_budget.h"
#include "service/settings.h"
#include "sites/site_table.h"

namespace oakum::lifetimes {
namespace {

policy::PredictionScores scores;
Millis census_taken_at;
Millis census_rest;
uint64_t control_version_read;

uint64_t version_of(const struct stat& file) {
  const auto changed_ns =
      static_cast<uint64_t>(file.st_ctim.tv_sec) * 1'000'000'000 + file.st_ctim.tv_nsec;
  return mix_bits(mix_bits(mix_bits(changed_ns) + file.st_ino) + file.st_size);
}

void discard(const sites::Predictions& predictions) {
  if (predictions.records == nullptr) return;
  heap::metadata::release(predictions.records, predictions.count * sizeof(abi::Prediction));
}

bool read_records(const os::File& file, sites::Predictions& predictions) {
  abi::Control control{};
  if (!read_control(file, control)) return false;
  if (predictions.count == 0) return true;
  const size_t bytes = predictions.count * sizeof(abi::Prediction);
  predictions.records = static_cast<abi::Prediction*>(heap::metadata::allocate(bytes));
  const std::span records(predictions.records, predictions.count);
  return records.data() != nullptr && file.read_all_at(records.data(), bytes, sizeof control) &&
         std::ranges::is_sorted(records, {}, &abi::Prediction::site_id);
}

// A file that is missing or cannot be understood leaves the last predictions in force.
void read_predictions() {
  const os::ScopedFile file(open_control_file());
  struct stat about {};
  if (file.is_open() && os::call(SYS_fstat, file.number(), &about) == 0 &&
      version_of(about) != control_version_read) {
    control_version_read = version_of(about);
    const size_t count = excess(about.st_size, sizeof(abi::Control)) / sizeof(abi::Prediction);
    sites::Predictions predictions{nullptr, min<size_t>(count, abi::kMaxPredictions)};
    if (read_records(file, predictions)) {
      const os::Guard guard(sites::lock);
      predictions = sites::table::install(predictions);
    }
    discard(predictions);
  }
}

void take_census(Millis now) {
  for (size_t part = 0; part < sites::table::kCensusParts; ++part) {
    const os::Guard guard(sites::lock);
    sites::table::count_survivors(part, now, settings.stale_after);
  }
  const os::Guard guard(sites::lock);
  const Millis sampled_for = excess(now, sites::table::first_sampled_at());
  for (sites::Site* site : sites::table::all()) {
    policy::conclude(site->lifetimes, sampled_for, scores);
    site->sampled.old_bytes = site->sampled.old_bytes_so_far;
    site->sampled.old_bytes_so_far = 0;
  }
}

}  // namespace

void review(Millis now, bool urgent) {
  read_predictions();
  if (now < census_taken_at + census_rest / (urgent ? 10 : 1)) return;
  census_taken_at = now;
  census_rest = rest_after(1000, [=] { take_census(now); });
}

void describe(abi::Totals& totals) {
  totals.predictions_exact_total = scores.exact;
  totals.predictions_one_off_total = scores.one_off;
  totals.predictions_wrong_total = scores.wrong;
}

void reset_counters() { scores = {}; }

}  // namespace oakum::lifetimes
