#include "service/pressure.h"

#include "service/cpu_budget.h"
#include "service/feature.h"
#include "service/service.h"
#include "service/settings.h"

namespace oakum {
namespace {

constexpr Millis kBurstEndsAfter = 150;
constexpr Millis kLowerTargetFor = 10 * kSecond;

uint64_t cgroup_target(uint64_t limit_bytes) { return limit_bytes / 5 * 4; }

uint64_t room_under(uint64_t limit_bytes, uint64_t usage_bytes) {
  return limit_bytes != 0 ? policy::room_under_limit(limit_bytes, usage_bytes) : kNoLimit;
}

uint64_t footprint_of(const os::ProcessMemory& memory, uint64_t cache_bytes) {
  return memory.anonymous_bytes + memory.shared_bytes + memory.page_table_bytes + cache_bytes;
}

Holdings holdings() {
  Holdings held{};
  call_features(&Feature::count_holdings, held);
  return held;
}

// Follows a rise at once, and a fall over about two seconds.
uint64_t follow_rate(uint64_t rate, uint64_t bytes, Millis elapsed) {
  return max(bytes * kSecond / elapsed, rate * kSecond / (kSecond + elapsed));
}

}  // namespace

void Pressure::track_growth(const Holdings& held, Millis now) {
  const Millis elapsed = now - tracked_at_;
  if (elapsed < 100) return;
  const uint64_t claimed = held.claimed_bytes_total;
  const uint64_t fast = service::fast_heap_bytes();
  claims_per_second_ = follow_rate(claims_per_second_, claimed - last_claimed_bytes_, elapsed);
  fast_growth_per_second_ =
      follow_rate(fast_growth_per_second_, excess(fast, last_fast_bytes_), elapsed);
  last_claimed_bytes_ = claimed;
  last_fast_bytes_ = fast;
  tracked_at_ = now;
}

os::ProcessMemory Pressure::process_memory(const Holdings& held) const {
  os::ProcessMemory memory = gauges_.resident();
  memory.anonymous_bytes = excess(memory.anonymous_bytes, relatives_share_.anonymous_bytes);
  memory.shared_bytes = excess(memory.shared_bytes, relatives_share_.shared_bytes);
  if (has_had_shared_memory_) memory.shared_bytes = other_shared_bytes_ + held.shared_memory_bytes;
  return memory;
}

Pressure::Room Pressure::room() const {
  if (settings.memory_target_bytes != 0) {
    const Holdings held = holdings();
    return {settings.memory_target_bytes, footprint_of(process_memory(held), held.cache_bytes)};
  }
  const Room group = cgroup_use();
  return {cgroup_target(group.target_bytes), group.usage_bytes};
}

Pressure::Room Pressure::cgroup_use() const {
  if (!has_cgroup_limit_) return {};
  // Any program that reads files fills its cgroup with clean cache, which is no pressure.
  const os::CgroupMemory group = gauges_.cgroup();
  const uint64_t held_cache_bytes = max(group.mapped_or_dirty_cache_bytes, holdings().cache_bytes);
  return {group.limit_bytes, excess(group.usage_bytes, group.file_cache_bytes) +
                                 min(group.file_cache_bytes, held_cache_bytes)};
}

uint64_t Pressure::room_for_scan(Bound bound, uint64_t marker_bytes) const {
  uint64_t left = room_under_cgroup_limit();
  if (bound == Bound::kLimit) return left;
  const auto [total, available] = gauges_.machine();
  left = min(left, room_under(total, excess(total, available)));
  if (bound == Bound::kMachine || settings.memory_target_bytes == 0) return left;
  const Room own = room();
  return min(left, excess(own.target_bytes, own.usage_bytes + marker_bytes));
}

void Pressure::make_room(uint64_t bytes, Millis now) {
  const auto [target, usage] = room();
  lowered_target_bytes_ = max(excess(usage, bytes), target / 4);
  lowered_until_ = now + kLowerTargetFor;
}

uint64_t Pressure::room_under_cgroup_limit() const {
  const auto [limit, usage] = cgroup_use();
  return room_under(limit, usage);
}

uint64_t Pressure::resident_footprint_bytes() const {
  return footprint_of(gauges_.resident(), holdings().cache_bytes);
}

// The pace is the kernel's, since memory that is allocated and never touched takes no RAM.
void Pressure::note_room(const Room& own, const Holdings& held, Millis now) {
  if (const Millis elapsed = now - anonymous_at_; elapsed >= 50) {
    const uint64_t bytes = gauges_.resident().anonymous_bytes;
    anonymous_per_second_ =
        follow_rate(anonymous_per_second_, excess(bytes, anonymous_bytes_), elapsed);
    if (bytes >= anonymous_bytes_ + 256 * kKiB) grew_at_ = now;
    anonymous_bytes_ = bytes;
    anonymous_at_ = now;
  }
  const os::MachineMemory machine = own.target_bytes == 0 ? gauges_.machine() : os::MachineMemory{};
  shortage_.note(
      own.target_bytes != 0 ? policy::room_under_target(own.target_bytes, own.usage_bytes)
                            : policy::room_on_machine(machine.total_bytes, machine.available_bytes),
      excess(held.file_bytes, held.cache_bytes) + held.swapped_bytes, anonymous_per_second_, now);
  const Room on_machine{machine.total_bytes / 10 * 9,
                        excess(machine.total_bytes, machine.available_bytes)};
  note_need(own.target_bytes != 0 ? own : on_machine, own.target_bytes == 0);
}

void Pressure::note_need(const Room& room, bool is_machine) {
  // A burst that is over needs no room.
  const uint64_t growth = anonymous_at_ - grew_at_ < kBurstEndsAfter ? anonymous_per_second_ : 0;
  const bool is_short = shortage_.is_short() && room.target_bytes != 0;
  excess_bytes_ =
      is_short ? policy::excess_bytes(room.target_bytes, room.usage_bytes, growth, is_machine) : 0;
  time_to_target_ = policy::time_to_reach(room.target_bytes, room.usage_bytes, growth);
  const os::CgroupMemory group =
      is_short && has_cgroup_limit_ ? gauges_.cgroup() : os::CgroupMemory{};
  const uint64_t held_bytes = excess(group.usage_bytes, group.file_cache_bytes) +
                              service::switches.get()->awaited_copy_bytes.get();
  growth_allowance_ = group.limit_bytes != 0
                          ? policy::growth_allowance(group.limit_bytes, held_bytes)
                      : is_short && is_machine
                          ? policy::growth_allowance(room.target_bytes / 12 * 13, room.usage_bytes)
                          : kNoLimit;
  is_in_danger_ = policy::is_in_danger(group.limit_bytes, held_bytes, growth) ||
                  (is_short && is_machine && room.usage_bytes >= room.target_bytes / 18 * 19);
  swap_bytes_ = group.limit_bytes != 0 ? policy::usable_swap_bytes(gauges_.swap_room_bytes()) : 0;
}

Millis Pressure::measure(Millis now) {
  const Holdings held = holdings();
  track_growth(held, now);
  has_had_shared_memory_ |= held.has_shared_memory;
  auto [target, usage] = room();
  if (now < lowered_until_) target = min(target, lowered_target_bytes_);
  const uint64_t risky_bytes = max<uint64_t>(excess(target, usage), 1);
  service::switches.get()->risky_copy_bytes.set(has_cgroup_limit_ && target != 0 ? risky_bytes : 0);
  usage += service::switches.get()->awaited_copy_bytes.get();
  note_room({target, usage}, held, now);
  room_bytes_ = target != 0 ? excess(target, usage) : kNoLimit;
  service::switches.get()->near_target.set(policy::is_near(target, usage));
  return policy::evict_after(target, usage, claims_per_second_ + fast_growth_per_second_,
                             settings.stale_after);
}

void Pressure::describe(Millis now, abi::Totals& totals) {
  const Holdings held = holdings();
  has_had_shared_memory_ |= held.has_shared_memory;
  const auto walk = [&] {
    os::ProcessMemory own{};
    if (!gauges_.proportional(own)) return;
    const os::ProcessMemory all = gauges_.resident();
    relatives_share_ = {excess(all.anonymous_bytes, own.anonymous_bytes),
                        excess(all.shared_bytes, own.shared_bytes), 0};
    other_shared_bytes_ = excess(own.shared_bytes, held.shared_memory_bytes);
    is_unshared_ = relatives_share_.anonymous_bytes < kMiB && all.shared_bytes == 0;
  };
  // With nothing shared, a walk only confirms what a cheaper figure says.
  const bool is_needless = is_unshared_ && now < walked_at_ + 5 * kSecond;
  if (now >= walk_again_at_ && !is_needless && !held.has_copy) {
    walked_at_ = now;
    walk_again_at_ = now + rest_after(1000, walk);
  }
  const os::ProcessMemory memory = process_memory(held);
  totals.anonymous_bytes = memory.anonymous_bytes;
  totals.shared_bytes = memory.shared_bytes;
  totals.page_table_bytes = memory.page_table_bytes;
  totals.spill_cache_bytes = held.cache_bytes;
  totals.footprint_bytes = footprint_of(memory, totals.spill_cache_bytes);

  const os::CgroupMemory group = gauges_.cgroup();
  has_cgroup_limit_ = group.limit_bytes != 0;
  totals.cgroup_limit_bytes = group.limit_bytes;
  totals.cgroup_usage_bytes = group.usage_bytes;
  totals.cgroup_unreclaimable_bytes = excess(group.usage_bytes, group.file_cache_bytes);
  if (settings.memory_target_bytes != 0) {
    totals.target_source = abi::TargetSource::kSetting;
    totals.memory_target_bytes = settings.memory_target_bytes;
  } else if (has_cgroup_limit_) {
    totals.target_source = abi::TargetSource::kCgroup;
    totals.memory_target_bytes = cgroup_target(group.limit_bytes);
  }
}

}  // namespace oakum
