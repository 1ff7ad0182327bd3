#include "runtime/placement.h"

#include "heap/heap_registry.h"
#include "heap/large.h"
#include "policy/placement.h"
#include "runtime/huge_pages.h"
#include "sites/routes.h"
#include "sites/site_table.h"

namespace oakum::runtime::placement {

Published<uint8_t> scouting_spell[heap::kClassCount];

namespace {

using Role = sites::Placement::Role;

// Guarded by sites::lock.
struct ClassRecord {
  policy::ClassHistory history;
  Millis paced_at;  // when its sites' paces were last taken
  uint8_t last_spell;
};
OAKUM_TABLE ClassRecord class_records[heap::kClassCount] = {};
bool is_allowed;
bool scouts_floods;

// What one review finds out about a size class.
struct Findings {
  bool of_interest = false;
  Millis elapsed = 0;  // 0 if its sites' counts are too old to take a pace from
  policy::Traffic traffic;
  bool has_gain = false;
  bool has_candidate = false;
};
using AllFindings = Findings[heap::kClassCount];

void begin_spell(heap::SizeClass size_class) {
  uint8_t& spell = class_records[size_class].last_spell;
  spell = spell % 255 + 1;
  scouting_spell[size_class].set(spell);
}

// False if no class needs its sites looked at, as in most programs.
bool measure_classes(AllFindings& findings, Millis now) {
  uint64_t pooled_bytes[heap::kClassCount] = {};
  for (heap::Pool* pool = sites::table::first_pool(); pool != nullptr; pool = pool->next_pool) {
    pooled_bytes[pool->size_class] += pool->tally.live_bytes.get();
  }
  bool any = false;
  for (heap::SizeClass size_class = 0; size_class < heap::kClassCount; ++size_class) {
    const bool is_large = size_class == heap::kLargeClass;
    const heap::SlotCounts slots =
        is_large ? heap::SlotCounts{} : heap::registry::count_slots(size_class);
    const size_t slot_bytes = heap::slot_bytes_of(size_class);
    const uint64_t live_bytes = is_large ? heap::large::live_bytes() : slots.taken * slot_bytes;

    const os::Guard guard(sites::lock);
    ClassRecord& record = class_records[size_class];
    policy::note_size(record.history, live_bytes + pooled_bytes[size_class],
                      (slots.carved - slots.taken) * slot_bytes, now);
    Findings& found = findings[size_class];
    found.of_interest = (is_allowed && record.history.has_stranded(now)) ||
                        record.history.scouting ||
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
    site.placement.allocated_objects = site.allocated_objects();
  } else {
    policy::note_pace(site.placement, site.allocated_objects(), found.elapsed);
  }
  found.traffic.add(site.lifetimes, site.placement.per_second);
}

void review_site(sites::Site* site, Findings& found, Millis now) {
  sites::Placement& state = site->placement;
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

  const bool placed =
      state.role != Role::kNone && sites::table::ensure_placed_pool(site, huge_pages::source);
  if (placed) {
    site->placed_pool->lifetime.set(lifetime);
    site->placed_pool->only_fills_gaps.set(state.role == Role::kFillsGaps);
  }
  sites::routes::set_placed(site, placed);
}

void review_scouting(heap::SizeClass size_class, const Findings& found, Millis now) {
  policy::ClassHistory& history = class_records[size_class].history;
  // Whether there is a candidate shows only once paces have been taken.
  if (found.elapsed != 0) policy::review_scouting(history, found.traffic, found.has_candidate, now);
  history.scouting &= is_allowed;
  if (!history.scouting) scouting_spell[size_class].set(0);
  if (size_class != heap::kLargeClass && found.has_gain && found.traffic.per_second() >= 1 &&
      policy::start_scouting(history, now)) {
    begin_spell(size_class);
  }
}

template <typename Visit>
void for_each_site_of_interest(AllFindings& findings, Visit visit) {
  for (sites::Site* site = sites::table::first(); site != nullptr; site = site->next) {
    if (findings[site->size_class].of_interest) visit(site, findings[site->size_class]);
  }
}

}  // namespace

bool is_scouting() {
  bool any = false;
  for (const Published<uint8_t>& spell : scouting_spell) any |= spell.get() != 0;
  return any;
}

void notice_growth(sites::Site* site, uint64_t heap_bytes) {
  if (!scouts_floods || site->common || site->size_class == heap::kLargeClass ||
      !policy::is_flooding(site->live_bytes(), heap_bytes) ||
      !policy::start_scouting(class_records[site->size_class].history, os::monotonic_ms())) {
    return;
  }
  sites::routes::set_common(site, true);
  begin_spell(site->size_class);
}

void review(Millis now, bool allowed, bool ahead_of_harm) {
  huge_pages::review(now);
  {
    const os::Guard guard(sites::lock);
    is_allowed = allowed;
    scouts_floods = allowed && ahead_of_harm;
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
    if (findings[size_class].of_interest) review_scouting(size_class, findings[size_class], now);
  }
  for_each_site_of_interest(findings, [](sites::Site* site, const Findings& found) {
    sites::routes::set_common(
        site, class_records[site->size_class].history.scouting &&
                  (site->common || policy::is_common(site->placement, found.traffic)));
  });
}

}  // namespace oakum::runtime::placement
