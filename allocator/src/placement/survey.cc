#include "placement/survey.h"

#include "base/crc32.h"
#include "service/cpu_budget.h"
#include "sites/site_table.h"

namespace oakum {
namespace {

constexpr Millis kSurveyEvery = 2 * kSecond;
constexpr size_t kRecordsPerWrite = 16;

struct SurveyStart {
  abi::SnapshotHeader header;
  abi::Section section;
};
static_assert(sizeof(SurveyStart) + abi::kMaxSiteLifetimes * sizeof(abi::SiteLifetime) <=
              abi::kSlotBytes);

abi::SiteLifetime survey_record_of(const sites::Site& site) {
  abi::SiteLifetime record{};
  record.id = site.id;
  record.frame_count = site.stack.size;
  record.slot_bytes =
      site.size_class == heap::kLargeClass ? 0 : heap::slot_bytes_of(site.size_class);
  __builtin_memcpy(record.frames, site.stack.frames, site.stack.size * sizeof *record.frames);
  record.measured = site.lifetimes.measured;
  record.predicted = site.lifetimes.predicted;
  record.samples = site.lifetimes.samples;
  record.allocated_objects_total = site.allocated_objects();
  record.live_bytes = site.as_requested(site.live_bytes());
  return record;
}

}  // namespace

// Sites whose numbers of samples are within a factor of two rank alike, so there is no sorting.
void Survey::choose_most_sampled(size_t up_to, bool only_awaiting) {
  constexpr size_t kRanks = 64;
  const auto rank_of = [only_awaiting](const sites::Lifetimes& site) -> size_t {
    if (site.in_survey || (only_awaiting && site.expected() != abi::Lifetime::kUnknown)) {
      return kRanks;
    }
    return __builtin_clzll(site.samples | 1);
  };
  uint32_t places[kRanks + 1] = {};
  for (const sites::Site* site : sites::table::all()) ++places[rank_of(site->lifetimes)];
  places[kRanks] = 0;
  size_t room = up_to - count_;
  for (uint32_t& of_rank : places) {
    of_rank = min<size_t>(of_rank, room);
    room -= of_rank;
  }
  for (sites::Site* site : sites::table::all()) {
    uint32_t& left = places[rank_of(site->lifetimes)];
    if (left == 0) continue;
    --left;
    site->lifetimes.in_survey = true;
    chosen_[count_++] = site;
  }
}

uint64_t Survey::choose_sites() {
  const os::Guard guard(sites::lock);
  count_ = 0;
  // Only half, or with no model the sites that it could be trained on would be crowded out.
  choose_most_sampled(abi::kMaxSiteLifetimes / 2, true);
  choose_most_sampled(abi::kMaxSiteLifetimes, false);
  uint64_t digest = 0;
  for (size_t index = 0; index < count_; ++index) {
    sites::Site& site = *chosen_[index];
    site.lifetimes.in_survey = false;
    const uint64_t classes = static_cast<uint64_t>(site.lifetimes.measured) * abi::kLifetimeCount +
                             static_cast<uint64_t>(site.lifetimes.predicted);
    digest +=
        mix_bits(mix_bits(site.id + site.live_bytes()) + (site.lifetimes.samples << 8) + classes);
  }
  return digest;
}

bool Survey::write(const SegmentFile& file) {
  const auto bytes =
      static_cast<uint32_t>(sizeof(SurveyStart) + count_ * sizeof(abi::SiteLifetime));
  SurveyStart start{{0, bytes, ++sequence_, 1, 0},
                    {abi::SectionKind::kSiteLifetimes, sizeof start, static_cast<uint32_t>(count_),
                     sizeof(abi::SiteLifetime)}};
  uint32_t& crc = start.header.crc32;
  uint8_t part[kRecordsPerWrite * sizeof(abi::SiteLifetime)] = {};
  __builtin_memcpy(part, &start, sizeof start);
  crc = crc32(part + sizeof crc, sizeof start - sizeof crc);
  for (size_t first = 0; first < count_; first += kRecordsPerWrite) {
    const size_t count = min(kRecordsPerWrite, count_ - first);
    {
      const os::Guard guard(sites::lock);
      for (size_t index = 0; index < count; ++index) {
        const abi::SiteLifetime record = survey_record_of(*chosen_[first + index]);
        __builtin_memcpy(part + index * sizeof record, &record, sizeof record);
      }
    }
    crc = crc32(part, count * sizeof(abi::SiteLifetime), crc);
    const size_t offset = sizeof start + first * sizeof(abi::SiteLifetime);
    if (!file.write_survey(part, count * sizeof(abi::SiteLifetime), offset)) return false;
  }
  return file.write_survey(&start, sizeof start, 0);
}

void Survey::publish(Millis now, const SegmentFile& file) {
  if (now < again_at_) return;
  const Millis rest = rest_after(2000, [&] {
    const uint64_t digest = choose_sites();
    if (digest != written_digest_ && write(file)) written_digest_ = digest;
  });
  again_at_ = now + max(kSurveyEvery, rest);
}

}  // namespace oakum
