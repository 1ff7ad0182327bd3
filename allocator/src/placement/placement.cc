#include "placement/placement.h"

#include "heap/heap_registry.h"
#include "heap/large.h"
#include "placement/huge_pages.h"
#include "placement/lifetimes.h"
#include "placement/placement_policy.h"
#include "placement/survey.h"
#include "service/service.h"
#include "sites/routes.h"
#include "sites/site_table.h"
#include "stats/publisher.h"

namespace oakum::placement {

Published<uint8_t> search_epoch[heap::kClassCount];

namespace {

using Role = policy::Placement::Role;

// Guarded by sites::lock.
struct ClassRecord {
  policy::ClassHistory history;
  Millis paced_at;  // when its sites' paces were last taken
  uint8_t last_epoch;
};
OAKUM_TABLE ClassRecord class_records[heap::kClassCount] = {};
bool is_allowed;
bool searches_floods;
sites::Extension<policy::Placement> placements;

Survey* survey;  // too large to zero by hand, so each keeper maps a new one

// What one review finds out about a size class.
struct Findings {
  bool of_interest = false;
  Millis elapsed = 0;  // 0 if its sites' counts are too old to take a pace from
  policy::Traffic traffic;
  bool has_gain = false;
  bool has_candidate = false;
};
using AllFindings = Findings[heap::kClassCount];

void begin_epoch(heap::SizeClass size_class) {
  uint8_t& epoch = class_records[size_class].last_epoch;
  epoch = epoch % 255 + 1;
  search_epoch[size_class].set(epoch);
}

// False if no class needs its sites looked at, as in most programs.
bool measure_classes(AllFindings& findings, Millis now) {
  uint64_t pooled_bytes[heap::kClassCount] = {};
  for (heap::Pool* pool : sites::table::pools()) {
    pooled_bytes[pool->size_class] += pool->tally.live_bytes.get();
  }
  bool any = false;
  for (heap::SizeClass size_class = 0; size_class < heap::kClassCount; ++size_class) {
    const bool is_large = size_class == heap::kLargeClass;
    const heap::SlotCounts slots =
        is_large ? heap::SlotCounts{} : heap::registry::count_slots(size_class);
    const size_t slot_bytes = heap::slot_bytes_of(size_class);
    const uint64_t live_bytes =
        is_large ? heap::registry::count_large_bytes() : slots.taken * slot_bytes;

    const os::Guard guard(sites::lock);
    ClassRecord& record = class_records[size_class];
    policy::note_size(record.history, live_bytes + pooled_bytes[size_class],
                      (slots.carved - slots.taken) * slot_bytes, now);
    Findings& found = findings[size_class];
    found.of_interest = (is_allowed && record.history.has_stranded(now)) ||
                        record.history.searching ||
                        sites::routes::placed_sites[size_class].get() != 0;
    if (!found.of_interest) continue;
    any = true;
    found.elapsed = now - record.paced_at <= 10 * kSecond ? now - record.paced_at : 0;
    record.paced_at = now;
  }
  return any;
}

void take_pace(sites::Site& site, Findings& found) {
  if (found.elapsed == 0) {
    placements.of(&site).allocated_objects = site.allocated_objects();
  } else {
    policy::note_pace(placements.of(&site), site.allocated_objects(), found.elapsed);
  }
  found.traffic.add(site.lifetimes, placements.of(&site).per_second);
}

void review_site(sites::Site* site, Findings& found, Millis now) {
  policy::Placement& state = placements.of(site);
  const abi::Lifetime lifetime = policy::class_to_pack_by(site->lifetimes);
  const bool is_large = site->size_class == heap::kLargeClass;
  const uint64_t live = site->in_placed_pool(&heap::Pool::Tally::live_objects);
  const policy::PlacementFacts facts{
      .is_large = is_large,
      .class_has_gain = found.has_gain,
      .has_gaps_to_fill = is_large && huge_pages::has_gaps_for(lifetime),
      .live_objects = live,
      .freed_objects =
          excess(site->in_placed_pool(&heap::Pool::Tally::allocated_objects_total), live)};
  policy::review_role(state, site->lifetimes, facts, found.traffic, now);
  found.has_candidate |= policy::is_candidate(state, site->lifetimes, found.traffic, now);

  static size_t pools_left = 512;
  auto* pool = static_cast<huge_pages::PlacedPool*>(site->placed_pool);
  if (pool == nullptr && state.role != Role::kNone) {
    site->placed_pool = pool =
        sites::table::add_pool<huge_pages::PlacedPool>(site, huge_pages::backing, pools_left);
  }
  const bool placed = state.role != Role::kNone && pool != nullptr;
  if (placed) {
    pool->growing.set(true);
    pool->lifetime.set(lifetime);
    pool->only_fills_gaps.set(state.role == Role::kFillsGaps);
  }
  sites::routes::set_placed(site, placed);
}

void review_search(heap::SizeClass size_class, const Findings& found, Millis now) {
  policy::ClassHistory& history = class_records[size_class].history;
  // Whether there is a candidate shows only once paces have been taken.
  if (found.elapsed != 0) policy::review_search(history, found.traffic, found.has_candidate, now);
  history.searching &= is_allowed;
  if (!history.searching) search_epoch[size_class].set(0);
  if (size_class != heap::kLargeClass && found.has_gain && found.traffic.per_second() >= 1 &&
      policy::start_search(history, now)) {
    begin_epoch(size_class);
  }
}

template <typename Visit>
void for_each_site_of_interest(AllFindings& findings, Visit visit) {
  for (sites::Site* site : sites::table::all()) {
    if (findings[site->size_class].of_interest) visit(site, findings[site->size_class]);
  }
}

bool is_searching() {
  bool any = false;
  for (const Published<uint8_t>& epoch : search_epoch) any |= epoch.get() != 0;
  return any;
}

// Objects that were placed stay where they are.
void review(Context& context) {
  const Millis now = context.now;
  const bool allowed = context.tolerates && !service::memory_is_locked.get();
  lifetimes::review(now, is_searching());
  if (survey != nullptr && stats::publisher() != nullptr)
    survey->publish(now, stats::publisher()->file());
  huge_pages::review(now);
  {
    const os::Guard guard(sites::lock);
    is_allowed = allowed;
    // A class that floods looks just like a table that is being loaded.
    searches_floods = allowed && context.may_act;
  }
  AllFindings findings;
  if (!measure_classes(findings, now)) return;

  const os::Guard guard(sites::lock);
  for_each_site_of_interest(findings,
                            [](sites::Site* site, Findings& found) { take_pace(*site, found); });
  for (heap::SizeClass size_class = 0; size_class < heap::kClassCount; ++size_class) {
    Findings& found = findings[size_class];
    found.has_gain =
        allowed && policy::has_gain(class_records[size_class].history, found.traffic, now);
  }
  for_each_site_of_interest(
      findings, [now](sites::Site* site, Findings& found) { review_site(site, found, now); });
  for (heap::SizeClass size_class = 0; size_class < heap::kClassCount; ++size_class) {
    if (findings[size_class].of_interest) review_search(size_class, findings[size_class], now);
  }
  for_each_site_of_interest(findings, [](sites::Site* site, const Findings& found) {
    sites::routes::set_common(
        site, class_records[site->size_class].history.searching &&
                  (site->common || policy::is_common(placements.of(site), found.traffic)));
  });
}

void start(Context&) {
  placements.reserve();
  lifetimes::reset_counters();
  huge_pages::reset_counters();
  if (survey != nullptr) heap::metadata::destroy(survey);
  survey = heap::metadata::create<Survey>();
}

void describe(const Context&, Figures& figures) {
  lifetimes::describe(figures);
  huge_pages::describe(figures, figures.lifetime_classes);
}

}  // namespace

void notice_growth(sites::Site* site, uint64_t heap_bytes) {
  if (!searches_floods || site->common || site->size_class == heap::kLargeClass ||
      !policy::is_flooding(site->live_bytes(), heap_bytes) ||
      !policy::start_search(class_records[site->size_class].history, os::monotonic_ms())) {
    return;
  }
  sites::routes::set_common(site, true);
  begin_epoch(site->size_class);
}

constinit const Feature feature{
    .lock = &huge_pages::lock, .start = start, .review = review, .describe = describe};

}  // namespace oakum::placement
